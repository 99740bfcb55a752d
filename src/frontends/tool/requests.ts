/** Open requests as a model sees them. It may answer a question, and can only report an approval. */
import { LRUCache } from 'lru-cache';
import { takeWithin } from '../../core/limits/take-within.js';
import type { Delegation, OpenRequest } from '../../core/public-data.js';
import type { JsonObject } from '../../core/text/json.js';
import { shorten } from '../../core/text/text.js';

const MIN_TEXT_CHARS = 200;
const NOTES: Record<OpenRequest['kind'], string> = {
  question: 'It waits for an answer: use the action "answer" with the request_id, or ask the user first.',
  approval: 'It waits for an approval, which you cannot give. Tell the user.',
};

/** Shared by all turns of this process, since a host may make a new tool for each call. */
const shownApprovals = new LRUCache<string, true>({ max: 10_000 });

export function markShown({ requests }: Delegation): void {
  for (const { kind, request_id } of requests) if (kind === 'approval') shownApprovals.set(request_id, true);
}

/** A model cannot approve. If an approval ended every wait, the model would loop, so it ends only the first. */
export function endsModelsWait({ request_id }: OpenRequest): boolean {
  return !shownApprovals.has(request_id);
}

/**
 * A worker agent wrote a request's text. That may be a descendant that is tainted while the delegation itself is not
 * yet.
 */
export function isFirstPartyWithRequests({ first_party, requests }: Delegation): boolean {
  return first_party && requests.every((request) => request.first_party);
}

export function noteOnRequests({ requests }: Delegation): string {
  return [...new Set(requests.map(({ kind }) => NOTES[kind]))].join(' ');
}

/**
 * Fits the requests into about `chars` characters, with questions first and at least one request. Only the host
 * needs the whole arguments.
 */
export function presentRequests(requests: OpenRequest[], chars: number): JsonObject {
  const textChars = Math.max(Math.floor(chars / requests.length), MIN_TEXT_CHARS);
  const shown = requests
    .toSorted((one, other) => other.kind.localeCompare(one.kind))
    .map((request) => ({
      ...request,
      args_json: shorten(request.args_json, request.question === null ? textChars : MIN_TEXT_CHARS),
      question: request.question && shorten(request.question, textChars),
    }));
  const fitting = takeWithin(shown, 2 * chars, (request) => JSON.stringify(request).length).length;
  const listed = shown.slice(0, Math.max(fitting, 1));
  return {
    requests: listed,
    ...(listed.length < shown.length && { requests_omitted: shown.length - listed.length }),
  };
}
