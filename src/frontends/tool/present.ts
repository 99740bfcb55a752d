/**
 * Formats delegations for the calling model, within a size limit. A `note` holds only text from this file, so that a
 * worker agent's text can never be mistaken for the tool's advice.
 */
import { isFinished } from '../../core/fold/delegation.js';
import { fairShare } from '../../core/limits/fair-share.js';
import { takeWithin } from '../../core/limits/take-within.js';
import type { Delegation } from '../../core/public-data.js';
import type { JsonObject } from '../../core/text/json.js';
import { shorten } from '../../core/text/text.js';
import { noteOnRequests, presentRequests } from './requests.js';

/** A wait on more than this shows each delegation's essentials only. */
const MAX_IN_FULL = 16;
const NAME_CHARS = 200;
/** The space for errors, and for each list of files. It is divided among all the delegations that are shown. */
const DETAIL_CHARS = 4000;
const MIN_ERROR_CHARS = 120;

interface Room {
  result: number;
  detail: number;
  requests: number;
}

/** One delegation, with the page of its result that starts at `offset`. */
export function presentOne(delegation: Delegation, pageChars: number, offset = 0): JsonObject {
  const content = present(
    delegation,
    { result: pageChars, detail: DETAIL_CHARS, requests: pageChars },
    offset,
  );
  if (isFinished(delegation) || delegation.requests.length > 0) return content;
  return { ...content, note: 'Not finished yet. Use the action "wait" or "get" with this ID, now or later.' };
}

/**
 * Formats several delegations, whose results share one page. Space that a short result does not need goes to the
 * longer ones.
 */
export function presentMany(delegations: Delegation[], pageChars: number): JsonObject[] {
  const share = fairShare(delegations.map(answerChars), pageChars);
  const asking = delegations.filter(({ requests }) => requests.length > 0).length;
  const room = {
    result: share,
    detail: Math.floor(DETAIL_CHARS / delegations.length),
    requests: Math.floor(pageChars / Math.max(asking, 1)),
  };
  const shown = delegations.map((delegation) => present(delegation, room, 0));
  return shown.length <= MAX_IN_FULL ? shown : shown.map(essentials);
}

function present(delegation: Delegation, room: Room, offset: number): JsonObject {
  const { result, structured, error, outputs, deleted } = delegation;
  const { metadata, ...shown } = delegation;
  const page = pageOf(result, offset, room.result);
  const listed = takeWithin(outputs, room.detail, (output) => JSON.stringify(output).length);
  const removed = takeWithin(deleted, room.detail, (path) => JSON.stringify(path).length + 1);
  const content: JsonObject = {
    ...shown,
    target_agent_id: shorten(delegation.target_agent_id, NAME_CHARS),
    result: result.slice(page.start, page.end),
    error: error === null ? null : shorten(error, Math.max(room.detail, MIN_ERROR_CHARS)),
    outputs: listed,
    deleted: removed,
    ...presentRequests(delegation.requests, room.requests),
  };
  const notes = [noteOnRequests(delegation)].filter(Boolean);

  if (page.start > 0 || page.end < result.length) {
    const more = page.end < result.length;
    Object.assign(content, {
      offset: page.start,
      next_offset: more ? page.end : null,
      total_chars: result.length,
    });
    notes.push(
      more ? `The result is cut. For more, use the action "get" with offset ${page.end}.` : 'Last page.',
    );
  }
  if (structured !== null && answerChars(delegation) > room.result) {
    content.structured = null;
    notes.push('The structured answer is too long to show twice: read it in result.');
  }
  if (listed.length < outputs.length) content.outputs_omitted = outputs.length - listed.length;
  if (removed.length < deleted.length) content.deleted_omitted = deleted.length - removed.length;
  return notes.length > 0 ? { ...content, note: notes.join(' ') } : content;
}

function essentials(content: JsonObject): JsonObject {
  const { usage, usage_by_model, progress, created_at, completed_at, parent_id, children, ...rest } = content;
  const { cost_usd, cancel_requested, delivery, warnings, note, ...kept } = rest;
  return kept;
}

function answerChars({ result, structured }: Delegation): number {
  return result.length + (structured === null ? 0 : JSON.stringify(structured).length);
}

/** A page never splits a surrogate pair, and every page but the last has at least one character. */
function pageOf(text: string, offset: number, size: number): { start: number; end: number } {
  const splits = (index: number) => (text.codePointAt(index - 1) ?? 0) > 0xffff;
  const start = Math.min(splits(offset) ? offset - 1 : offset, text.length);
  const end = Math.min(start + Math.max(size, 2), text.length);
  return { start, end: splits(end) ? end - 1 : end };
}
