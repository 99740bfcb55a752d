import {
  CancellationScope,
  condition,
  defineSignal,
  patched,
  proxyActivities,
  setHandler,
  startChild,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { FIRST_FORMAT } from '../core/stored/format.js';
import { deliveryId, deliveryQueue, SEEN_SIGNAL, SKIPPED_MEMO_KEY } from '../core/stored/names.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { local } from './activities.js';

interface DeliveryOrder {
  format: number;
  delegation_id: string;
  notify: string;
  /** Set when a tool waits for the ending. `seen` is set if it is already known that the tool returns it. */
  awaited?: { seen: boolean | undefined; deliver_all: boolean };
}

/** How long after the ending a tool has to say that it returned it. Past that, its host is taken to have died. */
const TOOL_REPORT_MS = 10_000;

/** What a host's `onResult` serves, on a task queue of its own. */
export interface HostActivities {
  deliver(delegationId: string, seen: boolean): Promise<void>;
}

/**
 * Starts the delivery before any work. The server asks it to cancel when the delegation closes, in
 * whatever way, and it delivers then. So even a termination, which runs no more code, is delivered.
 */
export async function armDelivery(request: DelegationRequest): Promise<void> {
  const { notify, refused, deliver_all = false } = request;
  if (notify === undefined) return;
  const { workflowId } = workflowInfo();
  // The tool returns a host's refusal at once, before there is a delivery that it could tell.
  const awaited = request.awaited && { seen: refused && true, deliver_all };
  await CancellationScope.nonCancellable(() =>
    startChild(delivery, {
      workflowId: deliveryId(workflowId),
      args: [{ format: FIRST_FORMAT, delegation_id: workflowId, notify, awaited }],
      staticSummary: 'Delivers the result to the host',
      cancellationType: 'ABANDON',
      parentClosePolicy: 'REQUEST_CANCEL',
    }),
  ).catch((error: unknown) => {
    // After a reset, the first run's delivery may still be there, and will serve this run too.
    if (!(error instanceof Error && error.name === 'WorkflowExecutionAlreadyStartedError')) throw error;
  });
}

/**
 * A run that began with an operator's reset inherits a delivery that may be over. This must be the run's last
 * act: the run's ID differs between a run and its reset, so no history that a reset copies may depend on it.
 */
export function needsNewDelivery({ notify }: DelegationRequest): boolean {
  const { runId, firstExecutionRunId } = workflowInfo();
  return notify !== undefined && runId !== firstExecutionRunId && patched('deliver-after-reset');
}

export async function delivery({ delegation_id, notify, awaited }: DeliveryOrder): Promise<void> {
  let seen: boolean | undefined = awaited?.seen;
  setHandler(defineSignal<[unknown]>(SEEN_SIGNAL), (report) => {
    // A repeated call reports again, and one that returned the ending is enough.
    seen ||= report === true;
  });
  await CancellationScope.current().cancelRequested.catch(() => undefined);
  await CancellationScope.nonCancellable(async () => {
    if (awaited && patched('hold-for-the-tool')) {
      await condition(() => seen !== undefined, TOOL_REPORT_MS, { summary: 'wait for the tool’s report' });
      if (seen && !awaited.deliver_all) {
        upsertMemo({ [SKIPPED_MEMO_KEY]: true });
        return;
      }
    }
    const { seconds, heartbeat_seconds } = await local('read the limits').deliveryLimits();
    const host = proxyActivities<HostActivities>({
      summary: 'call the host’s handler',
      taskQueue: deliveryQueue(workflowInfo().taskQueue, notify),
      scheduleToCloseTimeout: Math.ceil(seconds * 1000),
      startToCloseTimeout: '10 minutes',
      heartbeatTimeout: Math.ceil(heartbeat_seconds * 1000),
      retry: { initialInterval: '1 second', maximumInterval: '5 minutes' },
    });
    await host.deliver(delegation_id, seen ?? false);
  });
}
