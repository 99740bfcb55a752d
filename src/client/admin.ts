/** The operator's view: every scope of a namespace. Nothing here is reachable from a host's `Chat`. */
import pLimit from 'p-limit';
import { DelegateError } from '../core/errors.js';
import { toDelegation } from '../core/fold/delegation.js';
import { toEvents } from '../core/fold/events.js';
import { toRecord } from '../core/fold/record.js';
import type { DelegateEvent, DelegateRecord, Delegation, ListRow, Status } from '../core/public-data.js';
import { type Scope, toScope } from '../core/scope.js';
import type { Journal } from '../core/stored/journal.js';
import type { Json } from '../core/text/json.js';
import { readJournal } from '../history/read.js';
import { unlessMissing } from '../temporal/rpc.js';
import { type AdminFilter, type Found, JOURNALS_AT_ONCE, lookUp, search } from './admin-search.js';
import type { Host } from './caller.js';
import { createChatClient } from './chat-client.js';
import { comparePlaces, fromCursor, toCursor } from './cursor.js';
import { readDelegation } from './read.js';

export type AdminRow = ListRow & { scope: Scope; parent_id: string | null };
export type AdminDelegation = Delegation & { scope: Scope };

export interface ExportLine {
  delegation_id: string;
  parent_id: string | null;
  status: Status;
  scope: Scope;
  metadata: Record<string, Json>;
  record: DelegateRecord;
  events: DelegateEvent[];
}

const MOST_ROWS = 1000;

export async function adminList(
  { client }: Host,
  filter: AdminFilter,
  { limit = 20, cursor }: { limit?: number; cursor?: string },
): Promise<{ delegations: AdminRow[]; next_cursor: string | null }> {
  if (limit > MOST_ROWS) {
    throw new DelegateError(
      'invalid_argument',
      `A page holds at most ${MOST_ROWS} rows. Follow its cursor, or export.`,
    );
  }
  const after = cursor === undefined ? undefined : fromCursor(cursor);
  const rows = new Map<string, Found>();
  let sorted: Found[] = [];
  for await (const found of search(client, filter, { after, pageSize: limit + 1 })) {
    for (const one of found) rows.set(one.located.row.delegation_id, one);
    sorted = [...rows.values()].sort((a, b) => comparePlaces(a.place, b.place));
    // The index orders rows of one instant in its own way, so a page cannot end until it is past that instant.
    if (sorted.length > limit && sorted.at(-1)?.place.time !== sorted[limit - 1]?.place.time) break;
  }
  const last = sorted.length > limit ? sorted[limit - 1] : undefined;
  return {
    delegations: sorted
      .slice(0, limit)
      .map(({ located, scope, parent_id }) => ({ ...located.row, scope, parent_id })),
    next_cursor: last ? toCursor(last.place) : null,
  };
}

export async function adminGet({ client }: Host, id: string, filter: AdminFilter): Promise<AdminDelegation> {
  const { located, scope } = await lookUp(client, id, filter);
  return { ...(await readDelegation(client, located)), scope };
}

export async function adminCancel(host: Host, id: string, filter: AdminFilter): Promise<AdminDelegation> {
  return cancelAsOwner(host, await lookUp(host.client, id, filter));
}

/** Cancels the unfinished delegations that hosts started and the filter matches. Their descendants follow. */
export async function adminCancelAll(host: Host, filter: AdminFilter): Promise<AdminDelegation[]> {
  // All are found first, since each cancel changes the list that is being paged.
  const targets = new Map<string, Found>();
  for await (const found of search(host.client, { ...filter, status: filter.status ?? 'unfinished' })) {
    for (const one of found) targets.set(one.located.row.delegation_id, one);
  }
  return pLimit(50).map(targets.values(), (found) => cancelAsOwner(host, found));
}

/** Those with these IDs, or with none all that match, and the descendants of either: each once. */
export async function* adminExport(
  { client }: Host,
  ids: string[],
  filter: AdminFilter,
): AsyncGenerator<ExportLine> {
  const seen = new Set<string>();
  const unseen = (candidates: string[]): string[] => candidates.filter((id) => !seen.has(id) && seen.add(id));
  const pages =
    ids.length > 0
      ? [await pLimit(JOURNALS_AT_ONCE).map(ids, (id) => lookUp(client, id, filter))]
      : search(client, { ...filter, children: true });

  for await (const found of pages) {
    const waiting = unseen(found.map(({ located }) => located.row.delegation_id));
    while (waiting.length > 0) {
      const batch = waiting.splice(0, JOURNALS_AT_ONCE);
      // One may have passed its retention since it was listed, and a child may not have started yet.
      const journals = await Promise.all(
        batch.map((workflowId) => unlessMissing(readJournal(client, { workflowId }))),
      );
      for (const journal of journals.filter((read) => read !== undefined)) {
        const delegation = toDelegation(journal);
        waiting.unshift(...unseen(delegation.children));
        yield toLine(journal, delegation);
      }
    }
  }
}

async function cancelAsOwner(host: Host, { located, scope }: Found): Promise<AdminDelegation> {
  return { ...(await createChatClient(host, scope).cancel(located.row.delegation_id)), scope };
}

function toLine(journal: Journal, { delegation_id, parent_id, status }: Delegation): ExportLine {
  const { scope, metadata } = journal.request;
  return {
    delegation_id,
    parent_id,
    status,
    scope: toScope(scope),
    metadata,
    record: toRecord(journal),
    events: toEvents(journal),
  };
}
