import pLimit from 'p-limit';
import { DelegateError } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import { isAnswerable, openRequests } from '../core/fold/requests.js';
import { LONGEST_TIMER_MS } from '../core/limits/limits.js';
import type { Delegation, OpenRequest } from '../core/public-data.js';
import { type HistoryEvent, toIsoTime, toMicros } from '../history/events.js';
import type { Caller } from './caller.js';
import { find, inReach } from './find.js';
import { listChat } from './list.js';
import type { Located } from './located.js';
import { readClosed, readDelegation } from './read.js';

export interface Wait {
  ids: string[];
  until: 'all' | 'any';
  timeoutSeconds: number;
  signal?: AbortSignal | undefined;
  /** Which open requests end the wait. By default, all do. */
  endsWait?: ((request: OpenRequest) => boolean) | undefined;
}

interface Changes {
  /** The delegations that have ended, each with its closing event if that was read. */
  endings: Map<string, HistoryEvent | undefined>;
  /** Whether an open request ended the wait. */
  asked: boolean;
}

const READS_AT_ONCE = 100;

/**
 * Waits until enough delegations have ended, one has an open request, the time is up or the signal fires. Returns
 * the current state of all of them.
 */
export async function wait(caller: Caller, options: Wait): Promise<Delegation[]> {
  const limit = pLimit(READS_AT_ONCE);
  const targets =
    options.ids.length > 0
      ? await limit.map(options.ids, (id) => findCached(caller, id))
      : (await listChat(caller, { limit: Infinity, status: 'unfinished' })).page;
  const endsAt = performance.now() + options.timeoutSeconds * 1000;

  for (;;) {
    const timeoutSeconds = Math.max(endsAt - performance.now(), 0) / 1000;
    const { endings, asked } = await awaitChanges(caller, targets, { ...options, timeoutSeconds });
    if (caller.closed.aborted) {
      throw new DelegateError('unavailable', 'The connection was closed during the wait.');
    }
    const delegations = await limit.map(targets, async (located) => {
      const { workflowId } = located.execution;
      const event = endings.get(workflowId);
      if (event) return fromEnding(caller, located, event);
      return readDelegation(caller.client, located.open ? await find(caller, workflowId, 'read') : located);
    });
    // Somebody else may have answered the request since it ended the wait.
    if (!asked || delegations.some(({ requests }) => endsOn(requests, options))) return delegations;
  }
}

function endsOn(requests: OpenRequest[], { endsWait = () => true }: Wait): boolean {
  return requests.some((request) => isAnswerable(request, Date.now()) && endsWait(request));
}

/** A delegation's owner never changes, so one that this client has just seen open needs no look-up. */
async function findCached(caller: Caller, sent: string): Promise<Located> {
  const known = caller.recentRows.trusted(sent);
  return known?.open && inReach(caller, known, 'read') ? known : find(caller, sent, 'read');
}

async function awaitChanges(caller: Caller, targets: Located[], options: Wait): Promise<Changes> {
  const endings = new Map<string, HistoryEvent | undefined>();
  const changes = { endings, asked: false };
  const unfinished = targets.filter(({ row }) => !isFinished(row));
  const satisfied = options.until === 'any' && unfinished.length < targets.length;
  if (satisfied || options.timeoutSeconds === 0 || options.signal?.aborted) return changes;

  const ids = new Set(unfinished.map(({ row }) => row.delegation_id));
  if (ids.size === 0 || caller.closed.aborted) return changes;

  const cleanUps: (() => void)[] = [];
  try {
    await new Promise<void>((resolve, failed) => {
      const stop = (): void => resolve();
      const timer = setTimeout(stop, Math.min(options.timeoutSeconds * 1000, LONGEST_TIMER_MS));
      cleanUps.push(() => clearTimeout(timer));
      // Listeners are removed explicitly, because on Node 20 the `signal` option of addEventListener leaks memory.
      for (const signal of [options.signal, caller.closed]) {
        signal?.addEventListener('abort', stop);
        cleanUps.push(() => signal?.removeEventListener('abort', stop));
      }
      const ended = (id: string, event?: HistoryEvent): void => {
        endings.set(id, event);
        if (options.until === 'any' || endings.size === ids.size) stop();
      };
      for (const { row, memo } of unfinished) {
        const id = row.delegation_id;
        if (!memo.attended) {
          cleanUps.push(caller.endings.listen(id, caller.keys, { ended, failed }));
          continue;
        }
        // The journal feed shows both requests and the ending, but it takes minutes to report an outage.
        const leave = new AbortController();
        cleanUps.push(() => leave.abort(), caller.endings.listenForOutage(failed));
        awaitRequestOrEnding(caller, id, options, leave.signal).then((found) => {
          if (found === 'ending') ended(id);
          if (found !== 'request') return;
          changes.asked = true;
          stop();
        }, failed);
      }
    });
  } finally {
    for (const cleanUp of cleanUps) cleanUp();
  }
  return changes;
}

/** Returns `undefined` if the signal fires, or the host closes, first. */
async function awaitRequestOrEnding(
  caller: Caller,
  id: string,
  options: Wait,
  signal: AbortSignal,
): Promise<'request' | 'ending' | undefined> {
  const feeds = await caller.journals();
  for await (const { journal, closed } of feeds.follow(id, caller.keys, signal)) {
    if (closed) return 'ending';
    if (endsOn(openRequests(journal), options)) return 'request';
  }
  return undefined;
}

async function fromEnding(
  { client, recentRows }: Caller,
  located: Located,
  event: HistoryEvent,
): Promise<Delegation> {
  const delegation = await readClosed(client, { workflowId: located.execution.workflowId }, event);
  const { status, target_agent_id } = delegation;
  const time = toMicros(event.eventTime);
  const row = { ...located.row, status, completed_at: toIsoTime(time) };
  if (delegation.progress.steps > 0) row.target_agent_id = target_agent_id;
  recentRows.saw({ ...located, row, open: false, time });
  return delegation;
}
