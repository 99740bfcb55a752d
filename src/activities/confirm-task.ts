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
  const request = { namespace: client.options.namespace, taskToken: activityInfo().taskToken };
  try {
    const response = await rpc(client, () => client.workflowService.recordActivityTaskHeartbeat(request));
    return response.cancelRequested ? 'cancelled' : 'current';
  } catch (error) {
    // Temporal ignores this failure if the task is stale. If Temporal was only away, the call is tried again.
    throw handOn(`The worker could not confirm that the call is still wanted. ${messageOf(error)}`, 1000);
  }
}
