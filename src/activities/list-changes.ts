/** Puts one call's changes to files into the journal, in as many entries as their list needs. */
import { KIB } from '../core/limits/limits.js';
import { takeWithin } from '../core/limits/take-within.js';
import type { Fact, PathsLeft } from '../core/stored/journal.js';
import { jsonBytes } from '../core/text/text.js';
import { readBlob } from '../store/blobs.js';
import type { Store } from '../store/store.js';
import type { WorkspaceChange } from './tools/open-workspace.js';

/** The first part is stored beside the call's result, and both must fit one payload. */
const PART_BYTES = 900 * KIB;

/**
 * The entry that is returned with the call's result. If the list does not fit in it, the whole list goes to the
 * store.
 */
export async function startChanges(store: Store, change: WorkspaceChange): Promise<Fact> {
  const { part, next } = partOf(change, 0);
  if (next === undefined) return part;
  const { sha256 } = await store.put(Buffer.from(JSON.stringify(change)));
  return { ...part, left: { sha256, from: next } };
}

/** The next part of such a list. */
export async function listChanges(store: Store, { sha256, from }: PathsLeft): Promise<Fact> {
  const change = JSON.parse((await readBlob(store, sha256)).toString()) as WorkspaceChange;
  const { part, next } = partOf(change, from);
  return { ...part, ...(next !== undefined && { left: { sha256, from: next } }) };
}

/** Release 0.1 can read `files_written`, so the newer entry is used only where something was deleted. */
function partOf(change: WorkspaceChange, from: number) {
  const { workspace } = change;
  const rest = [...change.deleted, ...change.written].slice(from);
  const taken = takeWithin(rest, PART_BYTES, (item) => jsonBytes(item) + 1);
  const deleted = taken.filter((item) => typeof item === 'string');
  const written = taken.filter((item) => typeof item !== 'string');
  const part =
    deleted.length > 0
      ? ({ type: 'files_changed', workspace, written, deleted } as const)
      : ({ type: 'files_written', workspace, written } as const);
  return { part, next: taken.length < rest.length ? from + taken.length : undefined };
}
