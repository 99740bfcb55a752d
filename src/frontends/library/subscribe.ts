import { ApplicationFailure } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { withHeartbeat } from '../../activities/context.js';
import { describe } from '../../client/located.js';
import type { OpenHost } from '../../client/open-host.js';
import type { Delivery, ResultHandler, Subscription } from '../../client/types.js';
import { DelegateError, messageOf } from '../../core/errors.js';
import { toOutcome } from '../../core/fold/closing.js';
import { isFinished } from '../../core/fold/delegation.js';
import { toScope } from '../../core/scope.js';
import { deliveryId, deliveryQueue, rosterId } from '../../core/stored/names.js';
import { failureMessage } from '../../core/text/text.js';
import { readJournal } from '../../history/read.js';
import { startPolling } from '../../worker/polling.js';

/** Polls the task queue that carries one name's deliveries. Replicas share it, so each goes to one of them. */
export async function serveResults(
  host: OpenHost,
  name: string,
  handler: ResultHandler,
): Promise<Subscription> {
  if (typeof handler !== 'function') {
    throw new DelegateError('invalid_argument', 'onResult needs a handler function.');
  }
  const settings = host.pollingSettings();
  // Any call will do: it fails within the usual time, and in the usual words, when Temporal is away.
  await describe(host.client, rosterId(host.taskQueue));

  async function deliver(delegationId: string): Promise<void> {
    try {
      await withHeartbeat(async () => handler(await readDelivery(host.client, delegationId)));
    } catch (error) {
      // Whatever the handler throws, even a failure marked as final, it is called again.
      throw ApplicationFailure.retryable(failureMessage(messageOf(error)), 'handler_error');
    }
  }

  const polling = await startPolling(settings, {
    taskQueue: deliveryQueue(host.taskQueue, name),
    activities: { deliver },
    // As long as one attempt may take: a shorter grace would deliver again what is still being handled.
    shutdownGraceTime: '10 minutes',
    maxHeartbeatThrottleInterval: '2 seconds',
  });
  return { close: () => polling.stop() };
}

async function readDelivery(client: Client, workflowId: string): Promise<Delivery> {
  const journal = await readJournal(client, { workflowId });
  const outcome = toOutcome(journal);
  // A reset, or an operator who cancels the delivery itself, gives the cue too early.
  if (!isFinished(outcome.delegation)) throw new Error('The delegation has not finished yet.');
  const { scope, metadata } = journal.request;
  return { delivery_id: deliveryId(workflowId), scope: toScope(scope), metadata, ...outcome };
}
