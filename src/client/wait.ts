import pLimit from 'p-limit';
import { DelegateError } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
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

const READS_AT_ONCE = 100;

/** Returns the delegations as they stand when enough have ended, the time is up or the signal fires. */
export async function wait(caller: Caller, options: Wait): Promise<Delegation[]> {
  const limit = pLimit(READS_AT_ONCE);
  const targets =
    options.ids.length > 0
      ? await limit.map(options.ids, (id) => recall(caller, id))
      : (await listChat(caller, { limit: Infinity, status: 'unfinished' })).page;

  const endings = await awaitEndings(caller, targets, options);
  if (caller.closed.aborted) {
    throw new DelegateError('unavailable', 'The connection was closed during the wait.');
  }
  return limit.map(targets, async (located) => {
    const { workflowId } = located.execution;
    const event = endings.get(workflowId);
    if (event) return fromEnding(caller, located, event);
    return readDelegation(caller.client, located.open ? await find(caller, workflowId, 'read') : located);
  });
}

/** A delegation's owner never changes, so one that this client has just seen open needs no look-up. */
async function recall(caller: Caller, sent: string): Promise<Located> {
  const known = caller.recentRows.get(sent);
  return known?.open && inReach(caller, known, 'read') ? known : find(caller, sent, 'read');
}

async function awaitEndings(
  caller: Caller,
  targets: Located[],
  options: Wait,
): Promise<Map<string, HistoryEvent>> {
  const endings = new Map<string, HistoryEvent>();
  const unfinished = targets.filter(({ row }) => !isFinished(row));
  const satisfied = options.until === 'any' && unfinished.length < targets.length;
  if (satisfied || options.timeoutSeconds === 0 || options.signal?.aborted) return endings;

  const ids = new Set(unfinished.map(({ row }) => row.delegation_id));
  if (ids.size === 0 || caller.closed.aborted) return endings;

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
    });
  } finally {
    for (const cleanUp of cleanUps) cleanUp();
  }
  return endings;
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
