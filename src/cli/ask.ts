import { userInfo } from 'node:os';
import { DelegateError } from '../core/errors.js';
import type { Delegation, OpenRequest } from '../core/public-data.js';
import type { Chat } from '../frontends/library/api.js';
import { approvalPrompt } from './output/requests.js';
import { note } from './output/terminal.js';
import { prompt } from './prompt.js';

/** Who answers, for the audit. A container's user may have no name. */
export function userName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}

/** Asks until the person has settled a request of the delegation `id`. False if the prompt ended with no answer. */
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

/** Gives nothing for a line that decides nothing. There is no default, so a stray Enter is harmless. */
function settle(chat: Chat, id: string, request: OpenRequest, line: string): Promise<Delegation> | undefined {
  const options = { by: userName() };
  const { kind, request_id } = request;
  if (kind === 'question') return line === '' ? undefined : chat.answer(id, request_id, line, options);
  if (/^y(es)?$/i.test(line)) return chat.approve(id, request_id, options);
  return /^no?$/i.test(line) ? chat.deny(id, request_id, options) : undefined;
}
