/** What every activity needs of Temporal: who it runs for, when to stop, and how to be tried again. */
import { activityInfo, ApplicationFailure, Context } from '@temporalio/activity';
import { DelegateError, messageOf } from '../core/errors.js';
import type { Limits } from '../core/limits/limits.js';
import { failureMessage } from '../core/text/text.js';
import type { Execution } from '../history/events.js';
import type { Deployment } from './deployment.js';

export function currentRun(): Required<Execution> {
  const run = activityInfo().workflowExecution;
  if (!run) throw ApplicationFailure.nonRetryable('This activity runs only inside a delegation.');
  return run;
}

export interface Watch {
  signal: AbortSignal;
  /**
   * Why the signal fired. When it was for neither a cancel nor the deadline, the worker is stopping or has
   * lost the task: this then throws, so that Temporal hands the work on and nobody takes it for a cancel.
   */
  reason(): 'cancelled' | 'timeout';
}

/** A heartbeat is how Temporal notices a dead worker, and how a cancel arrives. Quick work sends none. */
export async function withHeartbeat<Result>(work: () => Promise<Result>): Promise<Result> {
  const context = Context.current();
  const { heartbeatTimeoutMs } = context.info;
  // The details carry the last provider fault from attempt to attempt.
  const beat = (): void => context.heartbeat(context.info.heartbeatDetails);
  const timer = heartbeatTimeoutMs ? setInterval(beat, heartbeatTimeoutMs / 20) : undefined;
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/** Runs work that is to stop at a cancel, at the deadline, and when the worker does. */
export async function watched<Result>(
  deadline: string,
  work: (watch: Watch) => Promise<Result>,
): Promise<Result> {
  const context = Context.current();
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const left = Date.parse(deadline) - Date.now();
  const timer = setTimeout(abort, Math.max(left, 0));
  context.cancellationSignal.addEventListener('abort', abort);
  if (left <= 0 || context.cancellationSignal.aborted) abort();

  const reason = (): 'cancelled' | 'timeout' => {
    if (context.cancellationDetails?.cancelRequested) return 'cancelled';
    if (!context.cancellationSignal.aborted) return 'timeout';
    throw ApplicationFailure.retryable('The worker stopped, and handed the call on.', 'worker_stopped');
  };
  try {
    return await work({ signal: controller.signal, reason });
  } finally {
    clearTimeout(timer);
  }
}

/** Doubles with each attempt. The jitter keeps the runs that one outage stopped from returning as one. */
export function backOffMs({ retryInitialSeconds, retryMaxSeconds }: Limits): number {
  const seconds = Math.min(retryInitialSeconds * 2 ** (activityInfo().attempt - 1), retryMaxSeconds);
  return seconds * 1000 * (0.8 + 0.2 * Math.random());
}

/** An outage of the store or of Temporal is waited out. Any other surprise would only repeat itself. */
export async function withRetryPolicy<Result>(
  deployment: Deployment,
  work: () => Result | Promise<Result>,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof ApplicationFailure) throw error;
    const message = failureMessage(deployment.redact(messageOf(error)));
    if (!(error instanceof DelegateError && error.retryable)) {
      throw ApplicationFailure.nonRetryable(message, 'internal');
    }
    const nextRetryDelay = Math.ceil(backOffMs(deployment.limits));
    throw ApplicationFailure.create({ message, type: error.code, nextRetryDelay });
  }
}

/** Rejects once the signal fires, whether or not the work heeds it. Work is not begun after that. */
export async function untilAborted<Result>(
  signal: AbortSignal,
  work: () => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  const aborted = new Promise<never>((_, reject) => {
    signal.addEventListener('abort', () => reject(new Error('aborted')), { once: true });
  });
  return Promise.race([aborted, Promise.resolve().then(work)]);
}
