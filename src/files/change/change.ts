import { seededPaths } from '../../core/fold/files.js';
import { workspaceOf } from '../../core/fold/state.js';
import { first, type Journal } from '../../core/stored/journal.js';
import type { Store } from '../../store/store.js';
import { loadManifest, type Manifest, type ManifestEntry } from '../manifest.js';
import { CHILDREN_FOLDER, cleanPath } from '../paths.js';
import { inCopyOrder, laidOver } from '../workspace.js';

/** One file as it was shared and as the worker agent left it. A side is `undefined` where there is no file. */
export interface FileChange {
  path: string;
  before: ManifestEntry | undefined;
  after: ManifestEntry | undefined;
}

/** Gives the journal of a delegation that another one continues. */
export type ReadPredecessor = (id: string) => Promise<Journal>;

/** Every file that differs from what was shared, sorted by path. The outputs of children are excluded. */
export async function changeOf(
  store: Store,
  journal: Journal,
  readPredecessor: ReadPredecessor,
): Promise<FileChange[]> {
  const base = await sharedWith(store, journal, readPredecessor);
  const result = await loadManifest(store, workspaceOf(journal));
  const added = [...result.keys()].filter(
    (path) => !base.has(path) && !path.startsWith(`${CHILDREN_FOLDER}/`),
  );
  return [...base.keys(), ...added]
    .sort()
    .map((path) => ({ path, before: base.get(path), after: result.get(path) }))
    .filter(
      ({ before, after }) => before?.sha256 !== after?.sha256 || before?.executable !== after?.executable,
    );
}

/** What was shared with a delegation and with those that it continues, each file as it was shared last. */
async function sharedWith(
  store: Store,
  journal: Journal,
  readPredecessor: ReadPredecessor,
): Promise<Manifest> {
  const { continues, share_in = [], seed } = journal.request;
  const resolved = first(journal, 'resolved');
  const atStart = await loadManifest(store, resolved?.workspace ?? null);
  if (!continues?.workspace) return atStart;

  const earlier = await sharedWith(store, await readPredecessor(continues.delegation_id), readPredecessor);
  if (!resolved || !seed) return earlier;
  const seeded = new Set(seededPaths(journal));
  const base = laidOver(earlier, new Map([...atStart].filter(([path]) => seeded.has(path))));
  // A deleted file leaves the baseline once the host has shared its folder again without it.
  for (const [path] of inCopyOrder(base, share_in.map(cleanPath))) if (!atStart.has(path)) base.delete(path);
  return base;
}
