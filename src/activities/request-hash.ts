import { createHash, type Hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../core/stored/message.js';
import { canonicalJson } from '../core/text/json.js';
import type { ModelRequest } from './model/call-options.js';

type Hashed = Pick<ModelRequest, 'messages' | 'tools' | 'tool_choice' | 'settings'>;

const OPENING = '{"messages":[';
const hashedSoFar = new WeakMap<object, { hash: Hash; messages: Message[] }>();

/**
 * The SHA-256 of a request's canonical JSON. That begins with the messages, so while a run only adds to them,
 * each is hashed once. `run` is any object that lives as long as the run's cached journal.
 */
export function requestHash(
  run: object,
  { provider, model }: { provider: string; model: string },
  { messages, tools, tool_choice, settings }: Hashed,
): string {
  const known = hashedSoFar.get(run);
  const isPrefix = known?.messages.every((message, index) => isDeepStrictEqual(message, messages[index]));
  const state = known && isPrefix ? known : { hash: createHash('sha256').update(OPENING), messages: [] };
  for (const message of messages.slice(state.messages.length)) {
    state.hash.update(state.messages.push(message) === 1 ? '' : ',').update(canonicalJson(message));
  }
  hashedSoFar.set(run, state);
  const rest = canonicalJson({ messages: [], model, provider, settings, tool_choice, tools });
  return state.hash.copy().update(rest.slice(OPENING.length)).digest('hex');
}
