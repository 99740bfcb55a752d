import { activityInfo } from '@temporalio/activity';
import { hasPrice } from '../../core/cost.js';
import { noPrice } from '../../core/decisions/failures.js';
import type { Refusal } from '../../core/errors.js';
import { placeInLine } from '../../core/quota/requests.js';
import { NOTHING } from '../../core/spend.js';
import type { ResolvedAgent } from '../../core/stored/journal.js';
import { ledgerId } from '../../core/stored/names.js';
import type { Ticket } from '../../core/stored/quota.js';
import type { DelegationRequest } from '../../core/stored/request.js';
import { preview } from '../../core/text/text.js';
import { currentRun } from '../context.js';
import type { Services } from '../services.js';

/** Asks the tenant's ledger for a place. A child needs none, and nor does a tenant with no limits. */
export async function takeTicket(
  { quotas, ledgers, deployment }: Services,
  request: DelegationRequest,
  agent: ResolvedAgent,
): Promise<Ticket | Refusal | undefined> {
  if (!quotas || request.parent) return undefined;
  const read = await quotas(request.scope.tenant_id);
  if ('fault' in read) {
    const cause = preview(deployment.redact(read.fault), 500);
    const error = `The quotas function of the workers’ configuration failed, so the delegation was not admitted. Try again once it works. ${cause}`;
    return { error_code: 'not_configured', error };
  }
  const { quota } = read;
  if (Object.values(quota).every((limit) => limit === undefined)) return undefined;
  if (quota.usd_per_day !== undefined && !hasPrice(agent.model_info)) return noPrice(agent);

  const { workflowId: delegation_id, runId: run_id } = currentRun();
  const lease = await ledgers.ask(ledgerId(activityInfo().taskQueue, request.keys.tenant), {
    id: run_id,
    serial: 0,
    wants: 'start',
    delegation_id,
    run_id,
    ...placeInLine(request),
    spent: NOTHING,
    reported: NOTHING,
    quota,
  });
  return { run_id, ...(lease && { lease }) };
}
