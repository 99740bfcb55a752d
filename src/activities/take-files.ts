import type { Ceiling } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import { MIB } from '../core/limits/limits.js';
import { takeWithin } from '../core/limits/take-within.js';
import { isLasting } from '../core/stored/format.js';
import type { Fact, PathsLeft } from '../core/stored/journal.js';
import type { DelegationRequest } from '../core/stored/request.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import { jsonBytes } from '../core/text/text.js';
import { cleanPath } from '../files/paths.js';
import { checkSeed, overlay, shareFromWorkspace } from '../files/workspace.js';
import { readBlob } from '../store/blobs.js';
import type { Store } from '../store/store.js';

const SEEDED_ENTRY_BYTES = MIB;
const GITIGNORE_UNSEEN =
  'The host did not apply shareIn.gitignore, so only the .gitignore files among the shared files were applied. Upgrade the host, and start a worker before it shares files.';

export type Seeded = Extract<Fact, { type: 'seeded' }>;

/** What a run starts with. */
export interface Files {
  seeded_paths: string[];
  workspace: WorkspaceRef | null;
  warnings?: string[];
}

/** The files that were shared with a delegation, added to those of the one that it continues. */
export async function takeFiles(
  store: Store,
  { seed, share_in, parent, continues }: DelegationRequest,
  ceiling: Ceiling | null,
): Promise<Files | Refusal> {
  const inherited = continues?.workspace ?? null;
  try {
    const shared =
      parent && share_in
        ? await shareFromWorkspace(store, parent.workspace, share_in, ceiling)
        : seed && (await checkSeed(store, seed, share_in ?? seed.paths, ceiling));
    if (!shared) return { seeded_paths: [], workspace: inherited };
    if ('error_code' in shared) return shared;
    const workspace = inherited ? await overlay(store, inherited, shared.workspace) : shared.workspace;
    const mayLackRules =
      ceiling?.gitignore && seed && !seed.gitignore && !share_in?.map(cleanPath).includes('');
    return { seeded_paths: shared.paths, workspace, ...(mayLackRules && { warnings: [GITIGNORE_UNSEEN] }) };
  } catch (error) {
    if (!isLasting(error)) throw error;
    return {
      error_code: 'share_in_refused',
      error: `The worker cannot read the shared files. ${error.message}`,
    };
  }
}

/** Stores a list of paths that no one payload can hold. The workflow then has it copied into the journal. */
export async function startListing(store: Store, paths: string[]): Promise<Seeded> {
  const { sha256 } = await store.put(Buffer.from(JSON.stringify(paths)));
  return { type: 'seeded', format: 2, paths: [], left: { sha256, from: 0 } };
}

/** The next part of that list. Once all of it is in the journal, a record can be read with no store. */
export async function listSeeded(store: Store, { sha256, from }: PathsLeft): Promise<Seeded> {
  const all = JSON.parse((await readBlob(store, sha256)).toString()) as string[];
  const paths = takeWithin(all.slice(from), SEEDED_ENTRY_BYTES, (path) => jsonBytes(path) + 1);
  const next = from + paths.length;
  return { type: 'seeded', format: 2, paths, ...(next < all.length && { left: { sha256, from: next } }) };
}
