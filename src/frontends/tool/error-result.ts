import { NotFoundError } from '../../client/chat-access.js';
import { DelegateError, messageOf, TooLargeError } from '../../core/errors.js';
import type { JsonObject } from '../../core/text/json.js';
import type { ToolResult } from './types.js';

const HOST_FAULT = 'You cannot fix this: tell the user, or do the task yourself.';

/** The client's messages are written for hosts. This adds what a model can do about each. */
const NEXT_STEPS = new Map([
  [
    'already_finished',
    'Use the action "get" for its result, or delegate again with "continues" set to its ID.',
  ],
  ['unavailable', 'Running work is not lost. Try again shortly, and use "list" before repeating a task.'],
  ['no_chat', HOST_FAULT],
  ['not_configured', HOST_FAULT],
  ['internal', HOST_FAULT],
]);

/** Writes an error to a server's log. */
export type LogError = (error: Error) => void;

/**
 * An error that is not a `DelegateError` may hold anything, such as a path or a secret. A server therefore logs it,
 * and gives its client the generic error that this returns. A `DelegateError` is returned unchanged.
 */
export function toPublicError(error: unknown, logError: LogError): DelegateError {
  if (error instanceof DelegateError) return error;
  logError(error instanceof Error ? error : new Error(messageOf(error)));
  return new DelegateError('internal', "The call failed. The server's log has the cause.");
}

/** Turns anything that was thrown into a result for the model. Only servers pass `logError`. */
export function errorResult(thrown: unknown, logError?: LogError): ToolResult {
  const error = logError ? toPublicError(thrown, logError) : thrown;
  if (error instanceof NotFoundError) {
    const { code, message, suggestions, tainted } = error;
    return { ...failure({ error_code: code, error: message, suggestions }), first_party: !tainted };
  }
  if (error instanceof TooLargeError) {
    return failure({ error_code: 'limit_exceeded', error: error.message });
  }
  const code = error instanceof DelegateError ? error.code : 'internal';
  return failure({ error_code: code, error: `${messageOf(error)} ${NEXT_STEPS.get(code) ?? ''}`.trim() });
}

export function failure(content: JsonObject): ToolResult {
  return { content, is_error: true, first_party: true };
}
