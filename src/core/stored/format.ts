/**
 * Stored data states the oldest format that may read it, so that an older release keeps reading all that it
 * can and refuses the rest. docs/architecture.md lists what each format adds.
 */
import { DelegateError } from '../errors.js';

/** What release 0.1 reads. An entry with no `format` has this one. */
export const FIRST_FORMAT = 1;
/** The newest format that this release reads. */
export const LATEST_FORMAT = 2;

/** Data that a later release stored. A reader refuses it, and a worker leaves it for a newer worker. */
export class NewerDataError extends DelegateError {
  constructor(what: string) {
    super('not_configured', `A later version stored ${what}. Upgrade durable-delegate.`);
  }
}

/** Whether an error would be the same at a later attempt and on a newer worker, so that it is worth reporting. */
export function isLasting(error: unknown): error is DelegateError {
  return error instanceof DelegateError && !error.retryable && !(error instanceof NewerDataError);
}

/** Throws on a later format, because reading only part of it could give a false audit record. */
export function checkFormat({ format = FIRST_FORMAT }: { format?: unknown }): void {
  if (typeof format === 'number' && format <= LATEST_FORMAT) return;
  throw new NewerDataError(
    `this in format ${JSON.stringify(format)}, and this version reads up to ${LATEST_FORMAT}`,
  );
}

/**
 * An activity that needs a later format is scheduled under a name that older workers do not have. They fail
 * it without running it, and Temporal tries again until a newer worker takes it.
 */
export function activityName(name: string, format: number): string {
  return format === FIRST_FORMAT ? name : `${name}V${format}`;
}
