import type { Ceiling } from '../core/agent.js';
import { DelegateError, type Refusal } from '../core/errors.js';
import type { Output } from '../core/public-data.js';
import type { Seed, WorkspaceRef } from '../core/stored/workspace.js';
import type { Store } from '../store/store.js';
import { allowanceOf, checkedPath, orRefusal, ShareRefused } from './ceiling.js';
import {
  clashWith,
  type ManifestEntry,
  filesAt,
  fitsOutputLimits,
  loadManifest,
  type Manifest,
  type OutputLimits,
  saveManifest,
} from './manifest.js';
import { parentsOf, pathFault } from './paths.js';

/**
 * The worker's own check of what a host shared. It judges the stored manifest, which is what the worker
 * agent would see. A manifest that this store lacks is a refusal too; only `unavailable` is thrown.
 */
export async function checkSeed(
  store: Store,
  seed: Seed,
  ceiling: Ceiling | null,
): Promise<Refusal | undefined> {
  return orRefusal(async () => {
    const manifest = await loadShared(store, seed.workspace, seed.paths);
    if (manifest.size === 0) return undefined;
    const allowance = allowanceOf(ceiling, seed.paths);
    for (const [path, { size_bytes }] of manifest) allowance.admit(checkedPath(path), size_bytes);
    return undefined;
  });
}

/** Shares a delegation's files with its child, by the rules of a host's share. No content is copied. */
export async function shareFromWorkspace(
  store: Store,
  workspace: WorkspaceRef | null,
  paths: string[],
  ceiling: Ceiling | null,
): Promise<Seed | Refusal> {
  return orRefusal(async () => {
    const shared = new Map<string, ManifestEntry>();
    if (paths.length > 0) {
      const allowance = allowanceOf(ceiling, paths);
      const manifest = await loadShared(store, workspace, paths);
      for (const asked of new Set(paths.map(checkedPath))) {
        const files = filesAt(manifest, asked);
        if (files.length === 0 && asked !== '') {
          throw new ShareRefused(asked, 'is missing from the workspace');
        }
        for (const [path, { sha256, size_bytes }] of files.filter(([name]) => !shared.has(name))) {
          allowance.admit(path, size_bytes);
          shared.set(path, { sha256, size_bytes });
        }
      }
    }
    return { workspace: await saveManifest(store, shared), paths: [...shared.keys()] };
  });
}

/** The files of both. Where they disagree, even on whether a name is a file or a folder, `top` wins. */
export async function overlay(store: Store, base: WorkspaceRef, top: WorkspaceRef): Promise<WorkspaceRef> {
  const [below, above] = await Promise.all([loadManifest(store, base), loadManifest(store, top)]);
  const folders = new Set([...above.keys()].flatMap(parentsOf));
  const kept = [...below].filter(
    ([path]) => !folders.has(path) && !parentsOf(path).some((parent) => above.has(parent)),
  );
  return saveManifest(store, new Map([...kept, ...above]));
}

/**
 * Adds stored blobs as written files. Adds none, and gives `undefined`, when they would pass the limits or
 * give a file and a folder one name.
 */
export async function addOutputs(
  store: Store,
  workspace: WorkspaceRef | null,
  files: Output[],
  limits: OutputLimits,
): Promise<WorkspaceRef | undefined> {
  const manifest = new Map(await loadManifest(store, workspace));
  for (const { path, sha256, size_bytes } of files) {
    if (pathFault(path) !== undefined || clashWith(manifest, path) !== undefined) return undefined;
    manifest.set(path, { sha256, size_bytes, written: true });
  }
  return fitsOutputLimits([...manifest.values()], limits) ? saveManifest(store, manifest) : undefined;
}

async function loadShared(store: Store, workspace: WorkspaceRef | null, paths: string[]): Promise<Manifest> {
  try {
    return await loadManifest(store, workspace);
  } catch (error) {
    if (!(error instanceof DelegateError) || error.retryable) throw error;
    throw new ShareRefused(
      paths[0] ?? '',
      `cannot be read by the worker. ${error.message.replace(/\.$/, '')}`,
    );
  }
}
