import { log } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { messageOf } from '../../core/errors.js';
import { spendOf } from '../../core/spend.js';
import type { CheckOrder, CheckResult, Leaving, RunKey } from '../../core/stored/quota.js';
import { describeRun, type Execution, toMicros } from '../../history/events.js';
import { readOutcome, readRequest } from '../../history/read.js';
import { WORKFLOW_STATUS } from '../../temporal/enums.js';
import { unlessMissing } from '../../temporal/rpc.js';
import type { Services } from '../services.js';

const READS_AT_ONCE = 8;
/** A call hears of a termination with its next heartbeat, and ten of those are sent within the timeout. */
const STOPPING_SHARE_OF_HEARTBEAT_TIMEOUT = 0.2;

/** Finds the runs that ended without telling their ledger, as a terminated one does, and reads the quota anew. */
export async function checkLedger(
  services: Services,
  { holders, waiters }: CheckOrder,
): Promise<CheckResult> {
  const runs = [...holders, ...waiters];
  // One run that cannot be read must not hold up the others.
  const look = (run: RunKey): Promise<Leaving | undefined> =>
    leavingOf(services, run, holders.includes(run)).catch((error: unknown) => {
      log.warn('A run in a tenant’s ledger could not be read.', { ...run, error: messageOf(error) });
      return undefined;
    });
  const [found, quota] = await Promise.all([
    pLimit(READS_AT_ONCE).map(runs, look),
    readQuota(services, runs),
  ]);
  return { ended: found.filter((leaving) => leaving !== undefined), quota };
}

/** The ledger holds only hashes, so the tenant's ID is read from one of its delegations. */
async function readQuota(
  { client, quotas, deployment }: Services,
  runs: RunKey[],
): Promise<CheckResult['quota']> {
  if (!quotas) return {};
  for (const run of runs) {
    const request = await unlessMissing(readRequest(client, executionOf(run)));
    if (!request) continue;
    const read = await quotas(request.scope.tenant_id);
    if ('quota' in read) return read.quota;
    const fields = { delegation_id: run.delegation_id, error: deployment.redact(read.fault) };
    log.warn('The quotas function failed, so nothing is admitted for this delegation’s tenant.', fields);
    return null;
  }
  return undefined;
}

/** A terminated run keeps its place until its calls have had time to stop, and its children have ended. */
async function leavingOf(
  { client, deployment }: Services,
  run: RunKey,
  holdsPlace: boolean,
): Promise<Leaving | undefined> {
  const { run_id } = run;
  const info = await describe(client, executionOf(run));
  if (info?.status === WORKFLOW_STATUS.running) return undefined;
  if (!info || !holdsPlace) return { run_id };

  const stoppingMs = deployment.limits.heartbeatTimeoutSeconds * 1000 * STOPPING_SHARE_OF_HEARTBEAT_TIMEOUT;
  if (Date.now() < toMicros(info.closeTime) / 1000 + stoppingMs) return undefined;
  const { delegation } = await readOutcome(client, executionOf(run));
  for (const workflowId of delegation.children) {
    if ((await describe(client, { workflowId }))?.status === WORKFLOW_STATUS.running) return undefined;
  }
  return { run_id, spent: spendOf(delegation) };
}

async function describe(client: Client, execution: Execution) {
  return (await describeRun(client, execution))?.workflowExecutionInfo;
}

function executionOf({ delegation_id, run_id }: RunKey): Execution {
  return { workflowId: delegation_id, runId: run_id };
}
