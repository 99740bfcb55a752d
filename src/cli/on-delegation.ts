import type { Chat } from '../frontends/library/api.js';
import type { ChatFlags } from './flags.js';
import { resolveId } from './resolve-id.js';
import type { Needs } from './session.js';

interface Operation<Value> {
  needs?: Needs;
  act: (chat: Chat, id: string) => Promise<Value>;
  format: (value: Value) => string;
}

/**
 * Runs a command that takes one ID. It connects, resolves an ID prefix, runs the operation, and prints the result
 * with a link.
 */
export async function onDelegation<Value>(
  idOrPrefix: string,
  flags: ChatFlags,
  { needs = {}, act, format }: Operation<Value>,
): Promise<void> {
  const { show, withChat } = await import('./session.js');
  await withChat(flags, needs, async ({ chat, links }) => {
    const id = await resolveId(chat, idOrPrefix);
    const value = await act(chat, id);
    show(flags, { value, text: format(value), link: links?.delegation(id) });
  });
}
