import { activityInfo } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { messageOf } from '../core/errors.js';
import { rpc } from '../temporal/rpc.js';
import { handOn } from './hand-on.js';

/**
 * Asks Temporal whether this attempt is still the current one, just before an effect that must not be doubled.
 * A worker that was frozen may wake with tasks that timed out long ago, whose calls the model has since made again.
 * The SDK's own heartbeat does not wait for its answer, so this sends one that does.
 */
export async function confirmTask(client: Client): Promise<'current' | 'cancelled'> {
  const { taskToken, heartbeatTimeoutMs = Infinity } = activityInfo();
  const request = { namespace: client.options.namespace, taskToken };
  const askedAt = Date.now();
  try {
    const response = await rpc(client, () => client.workflowService.recordActivityTaskHeartbeat(request));
    // The worker may have been frozen while the answer was on its way, and the task may have timed out since.
    if (Date.now() - askedAt > heartbeatTimeoutMs / 2) {
      throw new Error('The answer came too late to rely on.');
    }
    return response.cancelRequested ? 'cancelled' : 'current';
  } catch (error) {
    // Temporal ignores this failure if the task is stale. If Temporal was only unreachable, the call is retried.
    throw handOn(`The worker could not confirm that the call is still wanted. ${messageOf(error)}`, 1000);
  }
}
