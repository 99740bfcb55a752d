/** Decides what to do after an attempt at a model call that returned no complete reply. */
import { ApplicationFailure } from '@temporalio/activity';
import { CANCELLED, OUT_OF_TIME, providerKeptFailing } from '../core/decisions/failures.js';
import type { Failure } from '../core/errors.js';
import type { FailedAttempts, Verdict } from '../core/stored/journal.js';
import { failureMessage } from '../core/text/text.js';
import { tokensOf } from '../core/usage.js';
import { sendNotes } from './attempt-notes.js';
import { backOffMs, WORKER_STOPPED } from './context.js';
import type { Attempt } from './model/stream-reply.js';
import type { Round } from './round.js';

const BAD_GENERATIONS = 3;

/**
 * The verdict on the attempt. If it is worth repeating and cost nothing, this throws instead, and Temporal
 * repeats it with no trace in the journal.
 */
export function judgeBroken(
  attempt: Exclude<Attempt, { kind: 'reply' }>,
  { attempts, clock, deadline, failed_attempts: before, watch, services: { deployment } }: Round,
): Verdict {
  const wasPaidFor = tokensOf(attempt.usage) > 0;
  const earlier = before ?? { cause: WORKER_STOPPED, since: clock, bad_generations: 0, silences: 0 };
  if (attempt.kind === 'aborted') {
    if (wasPaidFor && watch.workerStopped()) {
      return { kind: 'discarded', wait_ms: 0, failed_attempts: { ...earlier, cause: WORKER_STOPPED } };
    }
    return failed(watch.reason() === 'cancelled' ? CANCELLED : whyOutOfTime(before, clock));
  }

  const cause = failureMessage(deployment.redact(attempt.message));
  const failed_attempts = {
    ...earlier,
    cause,
    bad_generations: earlier.bad_generations + Number(attempt.treatment === 'bad_generation'),
    silences: earlier.silences + Number(attempt.silent === true),
  };
  if (attempt.treatment === 'overflow') return failed({ error_code: 'context_overflow', error: cause });
  if (attempt.treatment === 'lasting' || failed_attempts.bad_generations >= BAD_GENERATIONS) {
    return failed({ error_code: 'provider_error', error: cause });
  }

  const wanted = Math.max(backOffMs(deployment.limits, attempts), attempt.retryAfterMs ?? 0);
  // An attempt that starts at the deadline makes no request, and only reports this fault.
  const wait_ms = Math.ceil(Math.max(Math.min(wanted, Date.parse(deadline) - Date.now() + 50), 1));
  if (wasPaidFor) return { kind: 'discarded', wait_ms, failed_attempts };
  sendNotes({ failed_attempts });
  throw ApplicationFailure.create({ message: cause, type: 'provider_error', nextRetryDelay: wait_ms });
}

/**
 * Reports `provider_error` if failed attempts used more of the step's time than the attempt that hit the deadline.
 */
function whyOutOfTime(failed_attempts: FailedAttempts | undefined, clock: string): Failure {
  const began = Date.parse(clock);
  const mostlyFaults = failed_attempts && began - Date.parse(failed_attempts.since) >= Date.now() - began;
  return mostlyFaults && failed_attempts.cause !== WORKER_STOPPED
    ? providerKeptFailing(failed_attempts.cause)
    : OUT_OF_TIME;
}

function failed(failure: Failure): Verdict {
  return { kind: 'failed', failure };
}
