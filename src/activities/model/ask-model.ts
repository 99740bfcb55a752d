import { isDeepStrictEqual } from 'node:util';
import type { LanguageModelV3 } from '@ai-sdk/provider';
import { messageOf } from '../../core/errors.js';
import { sumUsage } from '../../core/usage.js';
import type { Store } from '../../store/store.js';
import { cacheMarksFor } from './cache-marks.js';
import type { ModelRequest } from './call-options.js';
import { choosePictures, picturesIn } from './choose-pictures.js';
import { withPictureData } from './picture-data.js';
import { causesOf, isSameRefusal, type Refusal } from './read-refusal.js';
import { type Attempt, type StreamOptions, streamReply } from './stream-reply.js';
import { adjust, type Adjusted, type Refused } from './workarounds.js';

export type Answer = Attempt & {
  /** The request as it was last sent, without whatever the provider would not take. */
  sent: ModelRequest;
  /** What the caller of the delegation should know, such as a tool that had to be left out. */
  warnings: string[];
};

export interface AskOptions extends StreamOptions {
  /** Where the transcript's pictures are. */
  store?: Store;
  /** False for a model that is known to take no pictures. */
  takesPictures?: boolean;
}

/** A server reports one bad tool at a time, and each bad tool can take two more requests. */
const MAX_RESENDS = 40;
const MAX_REMEMBERED = 1000;

/**
 * What each model has refused. A model object has one endpoint and one key, so tenants with their own keys share
 * nothing here.
 */
const refusedBy = new WeakMap<LanguageModelV3, Refused[]>();

/**
 * One attempt at a model call. When the server refuses a part of the request that can be changed or left out,
 * the request is sent again without it. If that brings a reply, later calls to this model leave it out from
 * the start. It never throws.
 */
export async function askModel(
  model: LanguageModelV3,
  request: ModelRequest,
  options: AskOptions,
): Promise<Answer> {
  const { store, signal, takesPictures = true } = options;
  const known: Refused[] = [...(refusedBy.get(model) ?? []), ...(takesPictures ? [] : ['pictures' as const])];
  const pictures = picturesIn(choosePictures(model.provider, request.messages, new Set(known)).messages);
  try {
    return await withPictureData(store, pictures, signal, (pictureData) => {
      const missing = pictures
        .filter(({ sha256 }) => !pictureData.has(sha256))
        .map(({ sha256 }): Refused => `missing ${sha256}`);
      return sendWithWorkarounds(model, { ...request, pictureData }, [...known, ...missing], options);
    });
  } catch (error) {
    const nothing = { parts: [], usage: sumUsage([]), repairs: [], warnings: [], sent: request };
    if (signal.aborted) return { kind: 'aborted', ...nothing };
    const message = `The transcript's pictures could not be read from the store: ${messageOf(error)}`;
    return { kind: 'fault', treatment: 'passing', message, ...nothing };
  }
}

async function sendWithWorkarounds(
  model: LanguageModelV3,
  request: ModelRequest,
  known: Refused[],
  options: AskOptions,
): Promise<Answer> {
  const attempts: Attempt[] = [];

  function prepare(learnt: Refused[]): Adjusted & { learnt: Refused[] } {
    const refused = new Set([...known, ...learnt]);
    const adjusted = adjust(model, request, refused);
    const unmarked = refused.has('cache marks');
    adjusted.request.cacheMarks = unmarked ? 'none' : cacheMarksFor(model);
    if (unmarked) {
      adjusted.repairs.push('The prompt cache was not asked for, because the provider refuses it.');
    }
    return { ...adjusted, learnt };
  }

  async function send(prepared: ReturnType<typeof prepare>) {
    const attempt = await streamReply(model, prepared.request, options);
    attempts.push(attempt);
    return { ...prepared, attempt, refusal: refusalOf(attempt) };
  }

  /** Tries the workaround for each likely cause, and returns the first outcome that is not the same refusal. */
  async function workAround(last: Awaited<ReturnType<typeof send>>, refusal: Refusal) {
    for (const cause of causesOf(refusal, request, last.request)) {
      if (attempts.length > MAX_RESENDS) break;
      const prepared = prepare([...last.learnt, ...cause]);
      if (isDeepStrictEqual(prepared.request, last.request)) continue;
      const outcome = await send(prepared);
      if (!outcome.refusal || !isSameRefusal(outcome.refusal, refusal)) return outcome;
    }
    return undefined;
  }

  let outcome = await send(prepare([]));
  while (outcome.refusal) {
    const next = await workAround(outcome, outcome.refusal);
    if (!next) break;
    outcome = next;
  }

  const { attempt, learnt, repairs, warnings } = outcome;
  if (attempt.kind === 'reply' && learnt.length > 0) {
    refusedBy.set(model, [...new Set([...(refusedBy.get(model) ?? []), ...learnt])].slice(-MAX_REMEMBERED));
  }
  const { cacheMarks, pictureData, ...sent } = outcome.request;
  const usage = sumUsage(attempts.map((each) => each.usage));
  return { ...attempt, usage, repairs: [...repairs, ...attempt.repairs], sent, warnings };
}

/**
 * Returns the error if it may mean that the server rejected part of the request. That includes an SDK's error
 * before anything is sent, the 500 that llama.cpp gives when its template or grammar rejects a request, and a 413,
 * which pictures can cause.
 */
function refusalOf(attempt: Attempt): Refusal | undefined {
  if (attempt.kind !== 'fault' || attempt.parts.length > 0) return undefined;
  if (attempt.treatment === 'lasting') return attempt.refusal ?? { status: undefined, text: attempt.message };
  if (attempt.treatment === 'overflow' && attempt.refusal?.status === 413) return attempt.refusal;
  return attempt.treatment === 'passing' && attempt.refusal?.status === 500 ? attempt.refusal : undefined;
}
