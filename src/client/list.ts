import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { isFinished } from '../core/fold/delegation.js';
import type { Status } from '../core/public-data.js';
import { SEARCH_ATTRIBUTES } from '../core/stored/names.js';
import { rpc } from '../temporal/rpc.js';
import { type Caller, requireChat } from './caller.js';
import { comparePlaces, filterAfter, type Place, placeOf } from './cursor.js';
import { describe, fromInfo, locate, type Located } from './located.js';
import { chatFilter } from './scope-keys.js';

export interface ListQuery {
  limit: number;
  after?: Place;
  status?: Status | 'unfinished';
}

/** Each filter matches at least all delegations with that status. The exact status is then checked for each row. */
export const STATUS_FILTERS: Record<Status | 'unfinished', string> = {
  unfinished: `ExecutionStatus = 'Running'`,
  queued: `ExecutionStatus = 'Running' AND ${SEARCH_ATTRIBUTES.target} IS NULL`,
  running: `ExecutionStatus = 'Running'`,
  completed: `ExecutionStatus = 'Completed'`,
  cancelled: `ExecutionStatus = 'Canceled'`,
  failed: `(ExecutionStatus IN ('Failed', 'Terminated', 'TimedOut') OR (ExecutionStatus = 'Running' AND ${SEARCH_ATTRIBUTES.target} IS NULL))`,
};

/** Asked for beyond the limit, so that a few dropped rows cost no second call. */
const SPARE_ROWS = 10;
/** The most that Temporal returns in one call. */
const INDEX_PAGE_ROWS = 1000;

/** One page of a chat: the index's rows, corrected and completed by what this client has seen itself. */
export async function listChat(caller: Caller, query: ListQuery): Promise<{ page: Located[]; next?: Place }> {
  requireChat(caller);
  const { limit, after, status } = query;
  const filter = [chatFilter(caller.scope), status && STATUS_FILTERS[status], after && filterAfter(after)];
  const indexed: Located[] = [];
  let rows: Located[] = [];

  const pageSize = Math.min(limit + SPARE_ROWS, INDEX_PAGE_ROWS);
  for await (const { found, more } of indexPages(caller.client, filter, pageSize)) {
    indexed.push(...found.map((listed) => caller.recentRows.reconcile(listed)));
    if (more && indexed.length <= limit) continue;
    const partial = more || status !== undefined || after !== undefined;
    const candidates = [...indexed, ...(await unlisted(caller, indexed, partial))];
    // Drop rows that sort after the index's last row, because the next page may have rows that come before them.
    const frontier = more ? found.at(-1) : undefined;
    rows = arrange(candidates, query).filter((row) => !frontier || compare(row, frontier) <= 0);
    rows = await withoutDeleted(caller, rows, new Set(indexed));
    if (rows.length > limit) break;
  }

  const page = rows.slice(0, limit);
  const last = rows.length > limit ? page.at(-1) : undefined;
  // A refused delegation stays open until a worker closes it, but it must sort among the finished ones.
  page.sort((a, b) => Number(isFinished(a.row)) - Number(isFinished(b.row)));
  return { page, next: last && placeOf(last) };
}

/** Pages of the delegations that match all of the filters, across scopes unless one of them says otherwise. */
export async function* indexPages(
  client: Client,
  filters: (string | undefined)[],
  pageSize: number,
): AsyncGenerator<{ found: Located[]; more: boolean }> {
  const query = filters.filter(Boolean).join(' AND ');
  let nextPageToken: Uint8Array | undefined;
  do {
    const request = { namespace: client.options.namespace, query, pageSize, nextPageToken };
    const page = await rpc(client, () => client.workflowService.listWorkflowExecutions(request));
    const found = await Promise.all(page.executions.map((info) => fromInfo(client, info)));
    nextPageToken = page.nextPageToken;
    yield { found: found.filter((located) => located !== undefined), more: nextPageToken.length > 0 };
  } while (nextPageToken.length > 0);
}

/**
 * The rows that this client has seen and the index did not return. An ended row is final, and is used as it is. An open
 * row that a whole list lacks is not indexed yet. If a partial list lacks it, it may have ended, so it is looked up.
 */
async function unlisted(caller: Caller, indexed: Located[], partial: boolean): Promise<Located[]> {
  const listed = new Set(indexed.map(({ execution }) => execution.workflowId));
  const missing = caller.recentRows
    .inChat(caller.keys.chat)
    .filter(({ located }) => !listed.has(located.execution.workflowId))
    .filter((recent) => !recent.located.open || !recent.indexed);
  const current = await pLimit(16).map(missing, async ({ located }) => {
    if (!located.open || !partial) return located;
    const now = await locate(caller.client, located.execution.workflowId);
    if (now) caller.recentRows.saw(now);
    return now;
  });
  return current.filter((located) => located !== undefined);
}

/** Drops rows that only this client's memory holds, if another process has since erased their delegations. */
async function withoutDeleted(caller: Caller, rows: Located[], indexed: Set<Located>): Promise<Located[]> {
  const { client, recentRows } = caller;
  const exists = await pLimit(16).map(rows, async (row) => {
    const id = row.execution.workflowId;
    if (indexed.has(row) || recentRows.trusted(id) || (await describe(client, id))) return true;
    recentRows.forget(id);
    return false;
  });
  return rows.filter((_, index) => exists[index]);
}

/** Sorts and filters the rows, and keeps one for each ID, because a reset leaves two runs. */
function arrange(candidates: Located[], { after, status }: ListQuery): Located[] {
  const seen = new Set(after ? [after.id] : []);
  return candidates.sort(compare).filter((located) => {
    const { delegation_id: id, status: actual } = located.row;
    if (seen.has(id)) return false;
    seen.add(id);
    const wanted = status === 'unfinished' ? !isFinished(located.row) : (status ?? actual) === actual;
    return wanted && (!after || comparePlaces(placeOf(located), after) > 0);
  });
}

function compare(a: Located, b: Located): number {
  return comparePlaces(placeOf(a), placeOf(b));
}
