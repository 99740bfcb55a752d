import pLimit from 'p-limit';
import { isLasting } from '../../core/stored/format.js';
import type { Journal } from '../../core/stored/journal.js';
import { imagesOf } from '../../core/stored/message.js';
import type { WorkspaceRef } from '../../core/stored/workspace.js';
import { loadManifest } from '../../files/manifest.js';
import { blobKey } from '../../store/blobs.js';
import type { StoreRoot } from '../../store/store.js';
import { CALLS_AT_ONCE } from './rate-limits.js';

/** The files that a delegation refers to, as hashes of content and as workspaces that list more of them. */
export function filesOf({ request, entries, inherited = [] }: Journal): {
  hashes: string[];
  workspaces: WorkspaceRef[];
} {
  const blobs = entries.flatMap((entry) => [
    ...('written' in entry ? entry.written : []),
    ...(('images' in entry ? entry.images : undefined) ?? []),
  ]);
  const resolved = entries.find((entry) => entry.type === 'resolved');
  const workspaces = [request.seed?.workspace, request.continues?.workspace, resolved?.workspace];
  return {
    hashes: [...blobs, ...inherited.flatMap(imagesOf)].map(({ sha256 }) => sha256),
    workspaces: workspaces.flatMap((workspace) => workspace ?? []),
  };
}

/** Whether a delegation put anything into its chat's folder. What it inherited may have no owner. */
export function storedOwnFiles({ request, entries }: Journal): boolean {
  const wrote = entries.some((entry) => 'written' in entry && entry.written.length > 0);
  return request.owns_files === true && (wrote || request.seed !== undefined);
}

/** Counts the files of erased delegations that have no owner in the store. Anybody's delegation may need those. */
export class OwnerlessFiles {
  private readonly hashes = new Set<string>();

  constructor(private readonly store: StoreRoot) {}

  async add(journal: Journal): Promise<void> {
    const { owns_files, continues } = journal.request;
    // A run that owns its files can still have inherited some from a run that did not.
    const { hashes, workspaces } = owns_files
      ? { hashes: [], workspaces: continues?.workspace ? [continues.workspace] : [] }
      : filesOf(journal);
    for (const hash of hashes) this.hashes.add(hash);
    for (const workspace of workspaces) {
      const manifest = await loadManifest(this.store, workspace).catch((error: unknown) => {
        if (!isLasting(error)) throw error;
      });
      for (const { sha256 } of manifest?.values() ?? []) this.hashes.add(sha256);
    }
  }

  async count(): Promise<number> {
    const kept = await pLimit(CALLS_AT_ONCE).map(this.hashes, (hash) => this.store.has(blobKey(hash)));
    return kept.filter(Boolean).length;
  }
}
