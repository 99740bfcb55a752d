import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { DELEGATION_WORKFLOW } from '../../core/stored/names.js';
import { ACTIVITY_SCHEDULED, WORKFLOW_STATUS } from '../../temporal/enums.js';
import { rpc, unlessMissing } from '../../temporal/rpc.js';
import { describe } from '../located.js';
import { CALLS_AT_ONCE, patiently, pollUntil } from './patience.js';

/** Long enough for a worker that is up to take the cancel. */
const IDLE_GRACE_MS = 1500;
/** Longer than it takes a call in flight to hear of a cancel, or a dead worker's call to time out. */
const BUSY_GRACE_MS = 30_000;

/**
 * Returns when all of these delegations have closed. Each is cancelled first, because it then waits for its calls
 * in flight, which could otherwise store a file after the erasure. One that no worker closes is terminated.
 */
export async function stopDelegations(client: Client, ids: string[]): Promise<void> {
  const limit = pLimit(CALLS_AT_ONCE);
  const wasOpen = await limit.map(ids, (id) => patiently(() => silenceHelpers(client, id)));
  const open = ids.filter((_, index) => wasOpen[index]);
  await limit.map(open, (id) =>
    patiently(() => unlessMissing(rpc(client, () => client.workflow.getHandle(id).cancel()))),
  );
  const cancelledAt = performance.now();
  await limit.map(open, (id) => pollUntil(() => closeIfOverdue(client, id, performance.now() - cancelledAt)));
}

/** The close would otherwise deliver the delegation, and archive it. Returns whether it is open. */
async function silenceHelpers(client: Client, id: string): Promise<boolean> {
  const description = await describe(client, id);
  if (description?.workflowExecutionInfo?.status !== WORKFLOW_STATUS.running) return false;
  for (const { workflowId, workflowTypeName } of description.pendingChildren ?? []) {
    if (workflowId && workflowTypeName !== DELEGATION_WORKFLOW) await terminate(client, workflowId);
  }
  return true;
}

async function closeIfOverdue(client: Client, id: string, waitedMs: number): Promise<boolean> {
  const description = await describe(client, id);
  if (description?.workflowExecutionInfo?.status !== WORKFLOW_STATUS.running) return true;
  const isBusy =
    Boolean(description.pendingWorkflowTask?.startedTime) ||
    (description.pendingActivities ?? []).some(({ state }) => state !== ACTIVITY_SCHEDULED);
  if (waitedMs < (isBusy ? BUSY_GRACE_MS : IDLE_GRACE_MS)) return false;
  await terminate(client, id);
  return true;
}

async function terminate(client: Client, id: string): Promise<void> {
  await unlessMissing(rpc(client, () => client.workflow.getHandle(id).terminate()));
}
