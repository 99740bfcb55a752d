import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { DelegateError } from '../core/errors.js';
import { DEFAULT_LIMITS, STEERS_PER_DELEGATION } from '../core/limits/limits.js';
import type { SteerMessage } from '../core/stored/request.js';
import { jsonBytes } from '../core/text/text.js';
import { fetchEvents } from '../history/events.js';
import { steersFromEvents } from '../history/journal-from-events.js';
import { describe } from './located.js';

interface Size {
  count: number;
  bytes: number;
}

/** The steers that a run had when its history was of this size. */
interface Counted {
  steers: Size;
  history: Size;
}

const NONE: Size = { count: 0, bytes: 0 };
const counts = new LRUCache<string, Counted>({ max: 1000 });
const lastSent = new Map<string, Promise<unknown>>();

/**
 * Sends a steer if the delegation has room for it. Temporal accepts signals until it has to terminate the
 * workflow, so the refusal must come from here. One process sends one delegation's steers one at a time.
 */
export async function ifRoomForSteer<Result>(
  client: Client,
  workflowId: string,
  steer: SteerMessage,
  send: () => Promise<Result>,
): Promise<Result> {
  const attempt = async (): Promise<Result> => {
    if (await hasRoom(client, workflowId, jsonBytes(steer))) return send();
    const { count, bytes } = STEERS_PER_DELEGATION;
    throw new DelegateError(
      'limit_exceeded',
      `Delegation ${workflowId} has no room for this steer. A delegation takes at most ${count} steers or ${bytes} bytes of them, and none once its history is full. Wait for it, then continue it.`,
    );
  };
  const sent = (lastSent.get(workflowId) ?? Promise.resolve()).then(attempt, (error: unknown) => {
    // After an outage error, the queued steers fail at once. Otherwise each would wait for its own timeout in turn.
    if (error instanceof DelegateError && error.retryable) throw error;
    return attempt();
  });
  lastSent.set(workflowId, sent);
  try {
    return await sent;
  } finally {
    if (lastSent.get(workflowId) === sent) lastSent.delete(workflowId);
  }
}

/**
 * Counting steers means reading the history, so it is done only if the history has grown enough for the limit to be
 * in reach.
 */
async function hasRoom(client: Client, workflowId: string, bytes: number): Promise<boolean> {
  const info = (await describe(client, workflowId))?.workflowExecutionInfo;
  const runId = info?.execution?.runId;
  // The signal itself will find that the delegation has gone.
  if (!runId) return true;
  const history = { count: Number(info.historyLength), bytes: Number(info.historySizeBytes) };
  if (history.bytes > DEFAULT_LIMITS.historyBytes || history.count > DEFAULT_LIMITS.historyEvents) {
    return false;
  }

  const fits = (steers: Size): boolean =>
    steers.count < STEERS_PER_DELEGATION.count && steers.bytes + bytes <= STEERS_PER_DELEGATION.bytes;
  const known = counts.get(runId) ?? { steers: NONE, history: NONE };
  if (!fits(known.steers)) return false;
  const atMost = (key: keyof Size): number => known.steers[key] + history[key] - known.history[key];
  if (fits({ count: atMost('count'), bytes: atMost('bytes') })) return true;

  const all = await steersFromEvents(client, workflowId, await fetchEvents(client, { workflowId, runId }));
  const sizes = all.map(({ text, tainted }) => jsonBytes({ text, tainted }));
  const steers = { count: all.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
  counts.set(runId, { steers, history });
  return fits(steers);
}
