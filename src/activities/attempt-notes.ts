/** State that one attempt at an activity passes to the next, in the details of its heartbeats. */
import { Context } from '@temporalio/activity';
import type { Preview } from '../core/fold/preview.js';
import type { FailedAttempts } from '../core/stored/journal.js';
import { isObject } from '../core/text/json.js';

export interface AttemptNotes {
  failed_attempts?: FailedAttempts;
  /** How long a run's first model call waited for a slot. */
  waited_ms?: number;
  /** How many attempts were handed on before they had begun. */
  not_begun?: number;
}

const updated = new WeakMap<Context, AttemptNotes>();
const previews = new WeakMap<Context, () => Preview | undefined>();

export function attemptNotes(context = Context.current()): AttemptNotes {
  // Release 0.1 left a string here.
  const inherited: unknown = context.info.heartbeatDetails;
  return updated.get(context) ?? (isObject(inherited) ? inherited : {});
}

/** The notes go out with the next heartbeat. */
export function addNotes(notes: AttemptNotes): void {
  updated.set(Context.current(), { ...attemptNotes(), ...notes });
}

/** Adds the preview that `read` returns to every later heartbeat, for `watch`. */
export function showPreview(read: () => Preview | undefined): void {
  previews.set(Context.current(), read);
}

/** The notes, and this attempt's own preview in place of one that it inherited. */
export function heartbeatDetails(context = Context.current()): AttemptNotes & { preview?: Preview } {
  return { ...attemptNotes(context), preview: previews.get(context)?.() };
}

/** Call it before throwing: the SDK sends a last heartbeat ahead of the failure. */
export function sendNotes(notes: AttemptNotes): void {
  addNotes(notes);
  Context.current().heartbeat(heartbeatDetails());
}
