import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { DelegateError } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import { LONGEST_TIMER_MS } from '../core/limits/limits.js';
import type { Delegation } from '../core/public-data.js';
import { fetchCloseEvent, type HistoryEvent, toIsoTime, toMicros } from '../history/events.js';
import { readOutcome } from '../history/read.js';
import { rpc } from '../temporal/rpc.js';
import type { Caller } from './caller.js';
import { find, inReach } from './find.js';
import { listChat } from './list.js';
import type { Located } from './located.js';
import { readDelegation, withDelivery } from './read.js';

export interface Wait {
  ids: string[];
  until: 'all' | 'any';
  timeoutSeconds: number;
  signal?: AbortSignal | undefined;
}

/** The server ends a long poll by itself well before this. */
const POLL_DEADLINE_MS = 70_000;
const PROBE_AFTER_MS = 1000;
const READS_AT_ONCE = 100;

/** Holds one long poll for each unfinished delegation, and leaves none open when it returns. */
export async function wait(caller: Caller, options: Wait): Promise<Delegation[]> {
  const limit = pLimit(READS_AT_ONCE);
  const targets =
    options.ids.length > 0
      ? await limit.map(options.ids, (id) => recall(caller, id))
      : (await listChat(caller, { limit: 1000, status: 'unfinished' })).page;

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

  const controller = new AbortController();
  const { signal } = controller;
  const stop = (): void => controller.abort();
  setMaxListeners(0, signal);
  const timer = setTimeout(stop, Math.min(options.timeoutSeconds * 1000, LONGEST_TIMER_MS));
  for (const outer of [options.signal, caller.closed]) outer?.addEventListener('abort', stop, { signal });

  // With no run ID, a poll made after a reset follows the new run.
  const polls = [...new Set(unfinished.map(({ row }) => row.delegation_id))].map(async (workflowId) => {
    let event: HistoryEvent | undefined;
    while (!event) {
      event = await fetchCloseEvent(caller.client, { workflowId }, { signal, deadlineMs: POLL_DEADLINE_MS });
    }
    endings.set(workflowId, event);
    if (options.until === 'any') stop();
  });
  try {
    await Promise.race([Promise.all(polls), failIfStalled(caller, signal)]);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    clearTimeout(timer);
    stop();
  }
  return endings;
}

/** To a long poll, a server that has stopped answering looks like work that takes its time. So we ask, once. */
async function failIfStalled({ client }: Caller, signal: AbortSignal): Promise<never> {
  await sleep(PROBE_AFTER_MS, undefined, { signal });
  await rpc(client, () => client.workflowService.getSystemInfo({}), { signal });
  return new Promise(() => undefined);
}

async function fromEnding(
  { client, recentRows }: Caller,
  located: Located,
  event: HistoryEvent,
): Promise<Delegation> {
  const { delegation } = await readOutcome(client, { workflowId: located.execution.workflowId }, event);
  const { status, target_agent_id } = delegation;
  const time = toMicros(event.eventTime);
  const row = { ...located.row, status, completed_at: toIsoTime(time) };
  if (delegation.progress.steps > 0) row.target_agent_id = target_agent_id;
  recentRows.saw({ ...located, row, open: false, time });
  return withDelivery(client, delegation);
}
