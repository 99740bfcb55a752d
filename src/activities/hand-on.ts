/**
 * Handing on: an activity that has not started its work fails on purpose, so that it runs later or on another
 * worker.
 */
import { activityInfo, ApplicationFailure } from '@temporalio/activity';
import { ApplicationFailureCategory } from '@temporalio/common';
import { HANDED_ON } from '../core/stored/names.js';
import { attemptNotes, sendNotes } from './attempt-notes.js';

/** How many earlier attempts may have started the work. To be safe, one whose heartbeat was lost is counted. */
export function attemptsBegun(): number {
  return activityInfo().attempt - 1 - (attemptNotes().not_begun ?? 0);
}

/** The failure to throw, for an activity that has done nothing yet. It does not count as an attempt. */
export function handOn(reason: string, delayMs = 250): ApplicationFailure {
  const begun = attemptsBegun();
  if (!activityInfo().isLocal) sendNotes({ not_begun: (attemptNotes().not_begun ?? 0) + 1 });
  return ApplicationFailure.create({
    message: reason,
    type: HANDED_ON,
    details: [begun],
    nextRetryDelay: Math.ceil(delayMs),
    // The SDK then neither logs a warning nor counts a failed activity.
    category: ApplicationFailureCategory.BENIGN,
  });
}

export function isHandedOn(error: unknown): boolean {
  return error instanceof ApplicationFailure && error.type === HANDED_ON;
}
