import { CancellationScope, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { OpenRequest } from '../core/public-data.js';
import type { Journal } from '../core/stored/journal.js';
import { PUSH_REQUEST, requestQueue } from '../core/stored/names.js';

/** What a host's `onRequest` serves, on a task queue of its own. */
interface HostActivities {
  [PUSH_REQUEST](delegationId: string, requestId: string): Promise<void>;
}

/** Offers a request to the host's handler until that has taken it, or until the returned function is called. */
export function pushRequest(
  { delegation_id, request: { notify } }: Journal,
  { request_id }: OpenRequest,
): () => void {
  if (notify === undefined) return () => undefined;
  const host = proxyActivities<HostActivities>({
    summary: 'tell the host of a request',
    taskQueue: requestQueue(workflowInfo().taskQueue, notify),
    startToCloseTimeout: '10 minutes',
    heartbeatTimeout: '10 seconds',
    retry: { initialInterval: '1 second', maximumInterval: '1 minute' },
    cancellationType: 'TRY_CANCEL',
  });
  const scope = new CancellationScope();
  // It is retried without end, so it fails only when it is called off.
  scope.run(() => host[PUSH_REQUEST](delegation_id, request_id)).catch(() => undefined);
  return () => scope.cancel();
}
