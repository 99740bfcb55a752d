import { userInfo } from 'node:os';
import { DelegateError } from '../core/errors.js';
import type { Delegation, OpenRequest } from '../core/public-data.js';
import type { Chat } from '../frontends/library/api.js';
import { approvalPrompt } from './output/requests.js';
import { note } from './output/terminal.js';
import { prompt } from './prompt.js';

/** The name that is recorded with an answer. A container's user may have no name. */
export function userName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}

/** Prompts until the person has answered a request of the delegation `id`. Returns false if the prompt ended first. */
export async function ask(
  chat: Chat,
  id: string,
  request: OpenRequest,
  signal: AbortSignal,
): Promise<boolean> {
  const text = request.kind === 'approval' ? approvalPrompt(request) : 'Your answer: ';
  for (;;) {
    const line = await prompt(text, signal);
    if (line === undefined) return false;
    try {
      if (await settle(chat, id, request, line.trim())) return true;
    } catch (error) {
      if (!(error instanceof DelegateError)) throw error;
      note(error.message, 'yellow');
      if (error.code === 'already_finished') return true;
    }
  }
}

/** Returns `undefined` if the line is not an answer. There is no default, so an accidental Enter is harmless. */
function settle(chat: Chat, id: string, request: OpenRequest, line: string): Promise<Delegation> | undefined {
  const options = { by: userName() };
  const { kind, request_id } = request;
  if (kind === 'question') return line === '' ? undefined : chat.answer(id, request_id, line, options);
  if (/^y(es)?$/i.test(line)) return chat.approve(id, request_id, options);
  return /^no?$/i.test(line) ? chat.deny(id, request_id, options) : undefined;
}
