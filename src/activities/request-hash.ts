import { createHash, type Hash } from 'node:crypto';
import { canonicalJson } from '../core/text/json.js';
import type { ModelRequest } from './model/stream-reply.js';

type Hashed = ModelRequest & { provider: string; model: string };

const OPENING = '{"messages":[';
const hashedSoFar = new WeakMap<object, { hash: Hash; messages: number }>();

/**
 * The SHA-256 of a request's canonical JSON. That begins with the messages, and a run only ever adds to
 * those, so each is hashed once. `run` is any object that lives as long as the run's cached journal.
 */
export function requestHash(run: object, request: Hashed): string {
  const { messages } = request;
  const known = hashedSoFar.get(run);
  const state =
    known && known.messages <= messages.length
      ? known
      : { hash: createHash('sha256').update(OPENING), messages: 0 };
  for (const message of messages.slice(state.messages)) {
    state.hash.update(state.messages++ === 0 ? '' : ',').update(canonicalJson(message));
  }
  hashedSoFar.set(run, state);
  const rest = canonicalJson({ ...request, messages: [] }).slice(OPENING.length);
  return state.hash.copy().update(rest).digest('hex');
}
