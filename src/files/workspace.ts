import type { Ceiling } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import type { Output } from '../core/public-data.js';
import { isLasting } from '../core/stored/format.js';
import type { Seed, WorkspaceRef } from '../core/stored/workspace.js';
import { streamBlob } from '../store/blobs.js';
import type { Store } from '../store/store.js';
import { allowanceOf, checkedPath, ignoredRefusal, orRefusal, ShareRefused } from './ceiling.js';
import {
  fitsOutputLimits,
  loadManifest,
  type Manifest,
  type ManifestEntry,
  type OutputLimits,
  saveManifest,
} from './manifest.js';
import { cleanPath, parentsOf, pathFault, spelling } from './paths.js';

type File = [path: string, entry: ManifestEntry];

/**
 * The worker's own check of what a host shared, which gives what the worker agent may see. It judges the stored
 * manifest. A manifest that this store lacks is a refusal too; only `unavailable` and newer data are thrown.
 */
export async function checkSeed(
  store: Store,
  seed: Seed,
  paths: string[],
  ceiling: Ceiling | null,
): Promise<Seed | Refusal> {
  return orRefusal(async () => {
    const manifest = await loadShared(store, seed.workspace, paths);
    if (manifest.size === 0) return { workspace: seed.workspace, paths: [] };
    const asked = paths.map(cleanPath);
    // The last entry takes in any file that the host added without being asked for it.
    const offered = inCopyOrder(manifest, [...asked, '']);
    const files = await admitted(
      { store, manifest, asked, ceiling, appliedGitignore: seed.gitignore },
      offered,
    );
    const workspace = files.size === manifest.size ? seed.workspace : await saveManifest(store, files);
    return { workspace, paths: [...files.keys()] };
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
    let files: Manifest = new Map();
    if (paths.length > 0) {
      const manifest = await loadShared(store, workspace, paths);
      const asked = paths.map(checkedPath);
      const offered = inCopyOrder(manifest, asked);
      files = await admitted({ store, manifest, asked, ceiling }, offered);
      const present = new Set(['', ...offered.flatMap(([path]) => [path, ...parentsOf(path)]).map(spelling)]);
      const missing = asked.find((path) => !present.has(spelling(path)));
      if (missing !== undefined) throw new ShareRefused(missing, 'is missing from the workspace');
    }
    return { workspace: await saveManifest(store, files), paths: [...files.keys()] };
  });
}

interface StoredShare {
  store: Store;
  manifest: Manifest;
  asked: string[];
  ceiling: Ceiling | null;
  /** The host had the whole repository to judge by, where the manifest may hold only some of its rules. */
  appliedGitignore?: true | undefined;
}

/** The files that are not ignored, once they have passed the ceiling. Throws `ShareRefused`. */
async function admitted(share: StoredShare, offered: File[]): Promise<Manifest> {
  const allowance = allowanceOf(share.ceiling, share.asked);
  const isIgnored = await checkIgnored(share, allowance.ceiling, offered);
  const files = new Map<string, ManifestEntry>();
  for (const [path, { sha256, size_bytes, executable }] of offered) {
    if (isIgnored(path)) continue;
    allowance.admit(checkedPath(path), size_bytes);
    files.set(path, { sha256, size_bytes, executable });
  }
  return files;
}

/** Refuses an ignored path that was asked for by name, and tells which of the other files to skip. */
async function checkIgnored(
  { store, manifest, asked, appliedGitignore }: StoredShare,
  { ignore = [], gitignore }: Ceiling,
  offered: File[],
): Promise<(path: string) => boolean> {
  if (ignore.length === 0 && !gitignore) return () => false;
  const { findIgnored } = await import('./find-ignored.js');
  const fileNames = new Set(offered.map(([path]) => spelling(path)));
  const named = asked.map((path) => ({ path, isFolder: !fileNames.has(spelling(path)), isNamed: true }));
  const ignored = await findIgnored([...named, ...offered.map(([path]) => ({ path, isNamed: false }))], {
    globs: ignore,
    git: gitignore,
    files: (gitignore && !appliedGitignore ? [...manifest] : []).map(([path, { sha256, size_bytes }]) => {
      return { path, sizeBytes: size_bytes, read: () => streamBlob(store, sha256) };
    }),
  });
  if (!ignored) {
    throw new ShareRefused('.gitignore', 'has patterns that take too long to match; simplify them');
  }
  for (const [{ path, isNamed }, rule] of ignored) if (isNamed) throw ignoredRefusal(path, rule);
  const paths = new Set([...ignored.keys()].map(({ path }) => path));
  return (path) => paths.has(path);
}

/** The files that `asked` names, or that lie in a folder that it names: in its order, and a folder's sorted. */
export function inCopyOrder(manifest: Manifest, asked: string[]): File[] {
  // A name that is spelt exactly as a file is stands for that file alone.
  const [exact, alike] = [new Map<string, number>(), new Map<string, number>()];
  for (const [rank, path] of [...asked.entries()].reverse()) {
    if (manifest.has(path)) exact.set(path, rank);
    else alike.set(spelling(path), rank);
  }
  const rankOf = (path: string, spelt = spelling(path)): number =>
    Math.min(
      exact.get(path) ?? Infinity,
      ...['', ...parentsOf(spelt), spelt].map((name) => alike.get(name) ?? Infinity),
    );
  return [...manifest]
    .map((file) => ({ file, rank: rankOf(file[0]) }))
    .filter(({ rank }) => rank !== Infinity)
    .sort((a, b) => a.rank - b.rank || (a.file[0] < b.file[0] ? -1 : 1))
    .map(({ file }) => file);
}

/** The files of both. Where they disagree, even on whether a name is a file or a folder, `top` wins. */
export function laidOver(base: Manifest, top: Manifest): Map<string, ManifestEntry> {
  const folders = new Set([...top.keys()].flatMap(parentsOf));
  const kept = [...base].filter(
    ([path]) => !folders.has(path) && !parentsOf(path).some((parent) => top.has(parent)),
  );
  return new Map([...kept, ...top]);
}

/** `laidOver`, for stored workspaces. */
export async function overlay(store: Store, base: WorkspaceRef, top: WorkspaceRef): Promise<WorkspaceRef> {
  const [below, above] = await Promise.all([loadManifest(store, base), loadManifest(store, top)]);
  return saveManifest(store, laidOver(below, above));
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
    if (pathFault(path) !== undefined) return undefined;
    manifest.set(path, { sha256, size_bytes, written: true });
  }
  const clashes = [...manifest.keys()].some((path) => parentsOf(path).some((parent) => manifest.has(parent)));
  return !clashes && fitsOutputLimits([...manifest.values()], limits)
    ? saveManifest(store, manifest)
    : undefined;
}

async function loadShared(store: Store, workspace: WorkspaceRef | null, paths: string[]): Promise<Manifest> {
  try {
    return await loadManifest(store, workspace);
  } catch (error) {
    if (!isLasting(error)) throw error;
    throw new ShareRefused(
      paths[0] ?? '',
      `cannot be read by the worker. ${error.message.replace(/\.$/, '')}`,
    );
  }
}
