import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  isCancellation,
  TemporalFailure,
  TimeoutFailure,
} from '@temporalio/workflow';
import { CANCELLED, OUT_OF_TIME } from '../core/decisions/verdict.js';
import type { Failure } from '../core/errors.js';
import { type Closing, toClosing } from '../core/fold/closing.js';
import { endingOf } from '../core/fold/state.js';
import { completion } from '../core/stored/journal.js';
import { failureMessage } from '../core/text/text.js';
import { reportEnding } from './report-ending.js';
import type { Run } from './run.js';

/** Closes the workflow with the Temporal status that matches its outcome. A failure's type is its error code. */
export async function close(run: Run, failure: Failure | undefined): Promise<Closing> {
  const { journal } = run;
  if (!failure) journal.entries.push(completion(journal));
  else if (!endingOf(journal)) {
    // A steer that was accepted stays on record, and a continuation sees it.
    await run.takeSteers();
    // A Canceled workflow carries no result, so the ending must be in history before it closes.
    await run.note(failure.error_code, { type: 'ended', failure });
  }
  run.show();
  reportEnding(journal);

  if (!failure) return toClosing(journal);
  if (failure.error_code === 'cancelled') throw new CancelledFailure(failure.error);
  throw ApplicationFailure.nonRetryable(
    failureMessage(failure.error),
    failure.error_code,
    toClosing(journal),
  );
}

/** Turns what the loop threw into a failure. A bug is rethrown, so that the run waits for a fixed worker. */
export function failureOf(error: unknown): Failure {
  if (!(error instanceof TemporalFailure)) throw error;
  if (isCancellation(error) || CancellationScope.current().consideredCancelled) return CANCELLED;

  const cause = error instanceof ActivityFailure ? error.cause : error;
  const last = cause instanceof TimeoutFailure ? cause.cause : cause;
  if (last instanceof ApplicationFailure && last.type === 'provider_error') {
    return { error_code: 'provider_error', error: last.message };
  }
  if (cause instanceof TimeoutFailure) return OUT_OF_TIME;
  return { error_code: 'internal', error: `The runtime could not go on: ${(cause ?? error).message}` };
}
