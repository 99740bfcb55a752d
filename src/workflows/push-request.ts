import { CancellationScope, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { OpenRequest } from '../core/public-data.js';
import type { Journal } from '../core/stored/journal.js';
import { PUSH_REQUEST, requestQueue } from '../core/stored/names.js';

/** The activity that a host's `onRequest` runs, on a task queue of its own. */
interface HostActivities {
  [PUSH_REQUEST](delegationId: string, requestId: string): Promise<void>;
}

/** Temporal lets a workflow have 2,000 pending activities. */
const ENDED_PUSHES_KEPT = 100;

/**
 * The pushes of one run's requests. The host skips a request that has ended, so its push is cancelled only much
 * later, to bound the pending activities of a host with no handler. A cancel at once would race with the handler
 * that has just answered, and a replay could then issue a cancel that the run did not.
 */
export class Pushes {
  private readonly ended: (() => void)[] = [];

  /** Returns the function to call when the request has ended. */
  start(journal: Journal, request: OpenRequest): () => void {
    const cancel = pushRequest(journal, request);
    return () => {
      if (this.ended.push(cancel) > ENDED_PUSHES_KEPT) this.ended.shift()?.();
    };
  }
}

/** Calls the host's handler with a request, and retries until that succeeds or the returned function is called. */
function pushRequest(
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
  // Attempts are unlimited, so the activity fails only when it is cancelled.
  scope.run(() => host[PUSH_REQUEST](delegation_id, request_id)).catch(() => undefined);
  return () => scope.cancel();
}
