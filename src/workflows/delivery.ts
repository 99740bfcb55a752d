import {
  CancellationScope,
  condition,
  defineSignal,
  patched,
  proxyActivities,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { checkFormat, FIRST_FORMAT } from '../core/stored/format.js';
import { deliveryId, deliveryQueue, SEEN_SIGNAL, SKIPPED_MEMO_KEY } from '../core/stored/names.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { local } from './activities.js';
import { beganWithReset, parentClosed, startAfterCloseChild } from './after-close.js';

interface DeliveryOrder {
  format: number;
  delegation_id: string;
  notify: string;
  /** Set when a tool waits for the ending. `seen` is set if it is already known that the tool returns it. */
  awaited?: { seen: boolean | undefined; deliver_all: boolean };
}

/** How long the delivery waits for the tool's `seen` signal. After that, it assumes that the tool's host has died. */
const TOOL_REPORT_MS = 10_000;

/** The activity that a host's `onResult` runs, on a task queue of its own. */
export interface HostActivities {
  deliver(delegationId: string, seen: boolean): Promise<void>;
}

/** Starts the delivery workflow. This comes before any other work, so that every ending is delivered. */
export async function startDelivery(request: DelegationRequest): Promise<void> {
  const { notify, refused, deliver_all = false } = request;
  if (notify === undefined) return;
  const { workflowId } = workflowInfo();
  // The tool returns a host's refusal at once, before the delivery exists, so it could not send `seen` for one.
  const awaited = request.awaited && { seen: refused && true, deliver_all };
  await startAfterCloseChild(delivery, {
    workflowId: deliveryId(workflowId),
    args: [{ format: FIRST_FORMAT, delegation_id: workflowId, notify, awaited }],
    staticSummary: 'Delivers the result to the host',
  });
}

export function needsNewDelivery({ notify }: DelegationRequest): boolean {
  return notify !== undefined && beganWithReset() && patched('deliver-after-reset');
}

/** Waits for the delegation to close, and then calls the host's `onResult` handler until that succeeds. */
export async function delivery(order: DeliveryOrder): Promise<void> {
  checkFormat(order);
  const { delegation_id, notify, awaited } = order;
  let seen: boolean | undefined = awaited?.seen;
  setHandler(defineSignal<[unknown]>(SEEN_SIGNAL), (report) => {
    // A retried tool call signals again. The ending counts as seen if any attempt returned it.
    seen ||= report === true;
  });
  await parentClosed();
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
