import { proxySinks } from '@temporalio/workflow';
import { lastStep } from '../core/fold/last-step.js';
import { ownCost, ownUsage } from '../core/fold/state.js';
import { first, type Journal } from '../core/stored/journal.js';
import type { QuotaSinks } from '../worker/quota-sinks.js';
import type { TelemetrySinks } from '../worker/telemetry/observer.js';

const { telemetry, quota } = proxySinks<TelemetrySinks & QuotaSinks>();

/**
 * Reports the ending to the worker's logs, metrics and traces, and has the worker free the run's place in the
 * quota ledger. Sinks add nothing to history, and are not called during a replay.
 */
export function reportEnding(journal: Journal): void {
  telemetry.ended(lastStep(journal), { usage: ownUsage(journal), cost_usd: ownCost(journal) });
  if (first(journal, 'resolved')?.ticket) quota.closing(journal.request.keys.tenant);
}
