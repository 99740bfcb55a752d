import pLimit from 'p-limit';
import type { Cost } from '../core/cost.js';
import { toDelegation } from '../core/fold/delegation.js';
import { toEvents } from '../core/fold/events.js';
import { toRecord } from '../core/fold/record.js';
import { ownCost } from '../core/fold/state.js';
import { toTranscript } from '../core/fold/transcript.js';
import type { DelegateEvent, DelegateRecord, Delegation } from '../core/public-data.js';
import { type Scope, toScope } from '../core/scope.js';
import type { Journal } from '../core/stored/journal.js';
import type { Message } from '../core/stored/message.js';
import { readJournal } from '../history/read.js';
import { unlessMissing } from '../temporal/rpc.js';
import {
  type AdminFilter,
  type Found,
  JOURNALS_AT_ONCE,
  lookUp,
  search,
  searchArchive,
} from './admin-search.js';
import { locateArchived } from './archive/read-archive.js';
import type { Host } from './caller.js';

interface ExportLine extends Pick<
  Delegation,
  'delegation_id' | 'parent_id' | 'status' | 'result' | 'structured' | 'metadata'
> {
  scope: Scope;
  /** Like the record's usage, it leaves out the children, so the lines can be added up. */
  own_cost_usd: Cost;
  record: DelegateRecord;
  events: DelegateEvent[];
  transcript?: Message[];
}

/**
 * Yields the delegations with these IDs, or all that match the filter if there are no IDs, and their descendants.
 * Each comes once.
 */
export async function* adminExport(
  host: Host,
  ids: string[],
  filter: AdminFilter,
  { transcript = false } = {},
): AsyncGenerator<ExportLine> {
  const seen = new Set<string>();
  const unseen = (candidates: string[]): string[] => candidates.filter((id) => !seen.has(id) && seen.add(id));

  for await (const found of pages(host, ids, filter, seen)) {
    const known = new Map(found.map(({ located }) => [located.row.delegation_id, located.archived?.journal]));
    const waiting = unseen([...known.keys()]);
    while (waiting.length > 0) {
      const batch = waiting.splice(0, JOURNALS_AT_ONCE);
      // One may have passed its retention since it was listed, and a child may not have started yet.
      const journals = await Promise.all(batch.map(async (id) => known.get(id) ?? readAnywhere(host, id)));
      for (const journal of journals.filter((read) => read !== undefined)) {
        const delegation = toDelegation(journal);
        waiting.unshift(...unseen(delegation.children));
        yield { ...toLine(journal, delegation), ...(transcript && { transcript: toTranscript(journal) }) };
      }
    }
  }
}

async function* pages(
  host: Host,
  ids: string[],
  filter: AdminFilter,
  seen: Set<string>,
): AsyncGenerator<Found[]> {
  if (ids.length > 0) {
    yield await pLimit(JOURNALS_AT_ONCE).map(ids, (id) => lookUp(host, id, filter));
    return;
  }
  yield* search(host.client, { ...filter, children: true });
  for await (const found of searchArchive(host, filter, seen)) yield [found];
}

async function readAnywhere(host: Host, workflowId: string): Promise<Journal | undefined> {
  const journal = await unlessMissing(readJournal(host.client, { workflowId }));
  return journal ?? (await locateArchived(host, workflowId))?.archived.journal;
}

function toLine(journal: Journal, delegation: Delegation): ExportLine {
  const { delegation_id, parent_id, status, result, structured, metadata } = delegation;
  return {
    delegation_id,
    parent_id,
    status,
    scope: toScope(journal.request.scope),
    metadata,
    result,
    structured,
    own_cost_usd: ownCost(journal),
    record: toRecord(journal),
    events: toEvents(journal),
  };
}
