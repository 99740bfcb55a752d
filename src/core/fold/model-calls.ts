import { sumCost } from '../cost.js';
import type { CallRecord, Journal, ModelCall } from '../stored/journal.js';
import { sumUsage } from '../usage.js';
import { isModelRound } from './state.js';

export interface CountedCall extends CallRecord, Pick<ModelCall, 'step' | 'tool_choice'> {
  /** The entry that records it. */
  id: string;
  at: string;
  purpose: 'step' | 'summary';
  /** Only the last call can be a discarded attempt. */
  discarded: boolean;
}

/** One model call for each step and each summary. The usage of a discarded attempt goes to the call that followed it. */
export function modelCallsOf(journal: Journal): CountedCall[] {
  const calls: CountedCall[] = [];
  let lastStep = 0;
  for (const entry of journal.entries.filter(isModelRound)) {
    const isStep = entry.type === 'replied';
    const call = isStep ? entry : entry.call;
    if (!call || call.attempts === 0) continue;
    const { clock, request_hash, attempts, finish_reason } = call;
    const before = calls.at(-1)?.discarded ? calls.pop() : undefined;
    const discarded = isStep && entry.verdict.kind === 'discarded';
    if (isStep && !discarded) lastStep = entry.step;
    calls.push({
      id: entry.id,
      at: entry.at,
      step: discarded ? lastStep + 1 : entry.step,
      purpose: isStep ? 'step' : 'summary',
      tool_choice: isStep ? entry.tool_choice : 'none',
      discarded,
      usage: before ? sumUsage([before.usage, call.usage]) : call.usage,
      cost_usd: sumCost([before ? before.cost_usd : 0, call.cost_usd]),
      clock,
      request_hash,
      attempts,
      finish_reason,
    });
  }
  return calls;
}
