/** Helpers that every activity uses: its current run, heartbeats, cancellation and retries. */
import { activityInfo, ApplicationFailure, Context } from '@temporalio/activity';
import { DelegateError, messageOf } from '../core/errors.js';
import type { Limits } from '../core/limits/limits.js';
import { NewerDataError } from '../core/stored/format.js';
import { failureMessage } from '../core/text/text.js';
import type { Execution } from '../history/events.js';
import { heartbeatDetails } from './attempt-notes.js';
import type { Deployment } from './deployment.js';

export const WORKER_STOPPED = 'The worker stopped, and handed the call on.';
/** How long a tool call waits for an unavailable store before the model is told. */
const LONGEST_OUTAGE_MS = 10 * 60_000;

export function currentRun(): Required<Execution> {
  const run = activityInfo().workflowExecution;
  if (!run) throw ApplicationFailure.nonRetryable('This activity runs only inside a delegation.');
  return run;
}

export interface Watch {
  signal: AbortSignal;
  /**
   * Why the signal fired. If it was neither a cancel nor the deadline, the worker is stopping or has lost the
   * task. This then throws, so that Temporal retries the work on another worker and it is not recorded as
   * cancelled.
   */
  reason(): 'cancelled' | 'timeout';
  /** Whether the signal fired because the worker is stopping or has lost the task. */
  workerStopped(): boolean;
}

/**
 * A heartbeat is how Temporal notices a dead worker, and how a cancel arrives, so ten are sent within the timeout.
 * Quick work sends none.
 */
export async function withHeartbeat<Result>(work: () => Promise<Result>): Promise<Result> {
  const context = Context.current();
  const { heartbeatTimeoutMs } = context.info;
  const beat = (): void => context.heartbeat(heartbeatDetails(context));
  const timer = heartbeatTimeoutMs ? setInterval(beat, heartbeatTimeoutMs / 10) : undefined;
  try {
    return await work();
  } finally {
    clearInterval(timer);
  }
}

/** Runs work with a signal that fires on a cancel, at the deadline, and when the worker stops. */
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

  const cancelled = (): boolean => context.cancellationDetails?.cancelRequested === true;
  const workerStopped = (): boolean => context.cancellationSignal.aborted && !cancelled();
  const reason = (): 'cancelled' | 'timeout' => {
    if (workerStopped()) throw ApplicationFailure.retryable(WORKER_STOPPED, 'worker_stopped');
    return cancelled() ? 'cancelled' : 'timeout';
  };
  try {
    return await work({ signal: controller.signal, reason, workerStopped });
  } finally {
    clearTimeout(timer);
  }
}

/** Doubles with each attempt. The jitter keeps runs from all retrying at the same moment after an outage. */
export function backOffMs({ retryInitialSeconds, retryMaxSeconds }: Limits, attempt: number): number {
  const seconds = Math.min(retryInitialSeconds * 2 ** (attempt - 1), retryMaxSeconds);
  return seconds * 1000 * (0.8 + 0.2 * Math.random());
}

/**
 * Makes an error retryable if it is an outage of the store or of Temporal, or data from a newer release. Any other
 * error would happen again, so it is not retried. With a `deadline`, an outage is retried for at most half of the
 * time left, so that the model can still report it.
 */
export async function withRetryPolicy<Result>(
  deployment: Deployment,
  work: () => Result | Promise<Result>,
  deadline?: string,
): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof ApplicationFailure) throw error;
    const message = failureMessage(deployment.redact(messageOf(error)));
    if (error instanceof NewerDataError) {
      throw ApplicationFailure.create({ message, type: 'newer_data', nextRetryDelay: 1000 });
    }
    if (!(error instanceof DelegateError && error.retryable)) {
      throw ApplicationFailure.nonRetryable(message, 'internal');
    }
    const { attempt, scheduledTimestampMs } = activityInfo();
    const nextRetryDelay = Math.ceil(backOffMs(deployment.limits, attempt));
    const retryForMs =
      deadline && Math.min((Date.parse(deadline) - scheduledTimestampMs) / 2, LONGEST_OUTAGE_MS);
    const nonRetryable =
      typeof retryForMs === 'number' && Date.now() + nextRetryDelay > scheduledTimestampMs + retryForMs;
    throw ApplicationFailure.create({ message, type: error.code, nextRetryDelay, nonRetryable });
  }
}

/** Rejects once the signal fires, even if the work ignores it. If it has already fired, the work is not started. */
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
