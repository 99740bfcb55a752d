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

interface News {
  /** The closing events that have come, by delegation. */
  endings: Map<string, HistoryEvent>;
  asked: boolean;
}

const READS_AT_ONCE = 100;

/** Returns the delegations as they stand when enough have ended, one has an open request, the time is up or the signal fires. */
export async function wait(caller: Caller, options: Wait): Promise<Delegation[]> {
  const limit = pLimit(READS_AT_ONCE);
  const targets =
    options.ids.length > 0
      ? await limit.map(options.ids, (id) => recall(caller, id))
      : (await listChat(caller, { limit: Infinity, status: 'unfinished' })).page;
  const endsAt = performance.now() + options.timeoutSeconds * 1000;

  for (;;) {
    const timeoutSeconds = Math.max(endsAt - performance.now(), 0) / 1000;
    const { endings, asked } = await awaitNews(caller, targets, { ...options, timeoutSeconds });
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
async function recall(caller: Caller, sent: string): Promise<Located> {
  const known = caller.recentRows.trusted(sent);
  return known?.open && inReach(caller, known, 'read') ? known : find(caller, sent, 'read');
}

async function awaitNews(caller: Caller, targets: Located[], options: Wait): Promise<News> {
  const endings = new Map<string, HistoryEvent>();
  const news = { endings, asked: false };
  const unfinished = targets.filter(({ row }) => !isFinished(row));
  const satisfied = options.until === 'any' && unfinished.length < targets.length;
  if (satisfied || options.timeoutSeconds === 0 || options.signal?.aborted) return news;

  const ids = new Set(unfinished.map(({ row }) => row.delegation_id));
  if (ids.size === 0 || caller.closed.aborted) return news;

  const cleanUps: (() => void)[] = [];
  try {
    await new Promise<void>((resolve, failed) => {
      const stop = (): void => resolve();
      const timer = setTimeout(stop, Math.min(options.timeoutSeconds * 1000, LONGEST_TIMER_MS));
      cleanUps.push(() => clearTimeout(timer));
      // Removed by hand: on Node 20, the `signal` option of addEventListener keeps memory for good.
      for (const signal of [options.signal, caller.closed]) {
        signal?.addEventListener('abort', stop);
        cleanUps.push(() => signal?.removeEventListener('abort', stop));
      }
      const ended = (id: string, event: HistoryEvent): void => {
        endings.set(id, event);
        if (options.until === 'any' || endings.size === ids.size) stop();
      };
      for (const id of ids) cleanUps.push(caller.endings.listen(id, caller.keys, { ended, failed }));
      for (const { row } of unfinished.filter(({ memo }) => memo.attended)) {
        const leave = new AbortController();
        cleanUps.push(() => leave.abort());
        awaitRequest(caller, row.delegation_id, options, leave.signal).then((asked) => {
          news.asked ||= asked;
          if (asked) stop();
        }, failed);
      }
    });
  } finally {
    for (const cleanUp of cleanUps) cleanUp();
  }
  return news;
}

/** False if the delegation closes, or the signal fires, before it has a request that ends this wait. */
async function awaitRequest(
  caller: Caller,
  id: string,
  options: Wait,
  signal: AbortSignal,
): Promise<boolean> {
  for await (const { journal } of caller.journals.follow(id, caller.keys, signal)) {
    if (endsOn(openRequests(journal), options)) return true;
  }
  return false;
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
