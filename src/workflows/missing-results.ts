/** The results that the workflow writes itself, for calls whose activity returned none. */
import { CancellationScope, isCancellation, TemporalFailure } from '@temporalio/workflow';
import { OUTCOME_UNKNOWN } from '../core/decisions/failures.js';
import type { CallResult, Fact } from '../core/stored/journal.js';
import { HANDED_ON } from '../core/stored/names.js';
import { preview } from '../core/text/text.js';
import { callsLabel } from '../core/text/ui-labels.js';
import { causeOf } from './activities.js';
import type { Dispatch } from './dispatch.js';
import type { Run } from './run.js';

const TEXTS = {
  not_run: 'Not run: the delegation was cancelled first.',
  aborted: 'The delegation was cancelled before this call had a result.',
  error: 'This call failed, and changed nothing.',
  unknown: OUTCOME_UNKNOWN,
} satisfies Partial<Record<CallResult['outcome'], string>>;

export function noteNotRun(run: Run, calls: Dispatch[]): Promise<void> {
  return note(run, calls, 'not_run');
}

export function noteHistoryFull(run: Run, calls: Dispatch[]): Promise<void> {
  return note(run, calls, 'error', 'The run has grown as large as Temporal can hold.');
}

/** `outcome` is `error` for calls that take effect only through their result, and `unknown` for any other. */
export function noteFailure(
  run: Run,
  calls: Dispatch[],
  error: unknown,
  outcome: 'error' | 'unknown',
): Promise<void> {
  // Anything else is a bug or newer data, and the run must wait for another worker.
  if (!(error instanceof TemporalFailure)) throw error;
  const cause = causeOf(error);
  // Temporal does not try again after a cancel, so a call that was handed on just then ends with that failure.
  const cancelledWaiting = cause?.type === HANDED_ON && CancellationScope.current().consideredCancelled;
  if (isCancellation(error) || cancelledWaiting) return note(run, calls, 'aborted');
  return note(run, calls, outcome, cause && cause.type !== 'worker_stopped' ? cause.message : undefined);
}

function note(run: Run, calls: Dispatch[], outcome: keyof typeof TEXTS, fault?: string): Promise<void> {
  const cause = fault && preview(fault, 500);
  const results = calls.map(({ index, tool }): Fact => ({
    type: 'tool_ended',
    step: run.step,
    index,
    outcome,
    text: cause ? `${TEXTS[outcome]} ${cause}` : TEXTS[outcome],
    ...(cause && { warnings: [`A call to ${tool} failed. ${cause}`] }),
  }));
  return run.note(`${outcome}: ${callsLabel(calls)}`, ...results);
}
