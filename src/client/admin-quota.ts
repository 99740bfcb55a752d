import { type LedgerSummary, summarize } from '../core/quota/summary.js';
import { ledgerId } from '../core/stored/names.js';
import { readLedger } from '../history/ledger.js';
import type { Host } from './caller.js';
import { tenantKey } from './scope-keys.js';

/** `null` when the tenant has no ledger. */
export async function adminQuota(
  { client, taskQueue }: Host,
  tenantId: string,
): Promise<(LedgerSummary & { workflow_id: string }) | null> {
  const workflow_id = ledgerId(taskQueue, tenantKey(tenantId));
  const state = await readLedger(client, workflow_id);
  return state ? { workflow_id, ...summarize(state, Date.now()) } : null;
}
