import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure } from '@temporalio/activity';
import { withHeartbeat } from '../../activities/context.js';
import { handOver, handOverRequest } from '../../client/hand-over.js';
import { describe } from '../../client/located.js';
import type { OpenHost } from '../../client/open-host.js';
import type { RequestHandler, ResultHandler, Subscription } from '../../client/types.js';
import { DelegateError, messageOf } from '../../core/errors.js';
import { deliveryQueue, PUSH_REQUEST, requestQueue, rosterId } from '../../core/stored/names.js';
import { failureMessage, quote } from '../../core/text/text.js';
import { type Polling, startPolling } from '../../worker/polling.js';
import { log } from '../../worker/runtime.js';

const RESTART_FIRST_MS = 1000;
const RESTART_MOST_MS = 30_000;

export function serveResults(host: OpenHost, name: string, handler: ResultHandler): Promise<Subscription> {
  requireHandler('onResult', handler);
  return serve(host, name, deliveryQueue(host.taskQueue, name), {
    // A 0.1 worker does not say whether the ending was seen.
    deliver: (id: string, seen = false) => untilHandled(() => handOver(host, id, seen, handler)),
  });
}

export function serveRequests(host: OpenHost, name: string, handler: RequestHandler): Promise<Subscription> {
  requireHandler('onRequest', handler);
  return serve(host, name, requestQueue(host.taskQueue, name), {
    [PUSH_REQUEST]: (id: string, requestId: string) =>
      untilHandled(() => handOverRequest(host.client, id, requestId, handler)),
  });
}

function requireHandler(method: string, handler: unknown): void {
  if (typeof handler !== 'function') {
    throw new DelegateError('invalid_argument', `${method} needs a handler function.`);
  }
}

/** Whatever the handler throws, even a failure marked as final, it is called again. */
async function untilHandled(deliver: () => Promise<void>): Promise<void> {
  try {
    await withHeartbeat(deliver);
  } catch (error) {
    throw ApplicationFailure.retryable(failureMessage(messageOf(error)), 'handler_error');
  }
}

/** Polls the task queue that carries one name's results or requests. Replicas share it, so each goes to one of them. */
async function serve(
  host: OpenHost,
  name: string,
  taskQueue: string,
  activities: object,
): Promise<Subscription> {
  const settings = host.pollingSettings();
  // This call only checks the connection. If Temporal is unreachable, it fails with the usual timeout and message.
  await describe(host.client, rosterId(host.taskQueue));

  return keepPolling(name, () =>
    startPolling(settings, {
      taskQueue,
      activities,
      // This equals the timeout of one attempt. A shorter grace period would redeliver what is still being handled.
      shutdownGraceTime: '10 minutes',
      maxHeartbeatThrottleInterval: '2 seconds',
    }),
  );
}

/** Throws if the first start fails. No caller could catch a later error, so after one it starts polling again. */
async function keepPolling(name: string, start: () => Promise<Polling>): Promise<Subscription> {
  const closing = new AbortController();
  let polling = start();
  await polling;

  async function restartAfterFaults(): Promise<void> {
    for (let delayMs = RESTART_FIRST_MS; ; delayMs = Math.min(2 * delayMs, RESTART_MOST_MS)) {
      try {
        const { ended } = await polling;
        delayMs = RESTART_FIRST_MS;
        await ended;
        return;
      } catch (error) {
        closing.signal.throwIfAborted();
        log('WARN', `The subscription ${quote(name)} has stopped, and will start again: ${messageOf(error)}`);
      }
      await sleep(delayMs, undefined, { signal: closing.signal });
      polling = start();
    }
  }
  // It rejects only because the subscription was closed.
  restartAfterFaults().catch(() => undefined);

  return {
    async close() {
      closing.abort();
      await (await polling.catch(() => undefined))?.stop();
    },
  };
}
