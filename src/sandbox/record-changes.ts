import { createHash } from 'node:crypto';
import type { Manifest, ManifestEntry, OutputLimits } from '../files/manifest.js';
import { mapEach } from '../files/map-each.js';
import { cleanPath, pathFault } from '../files/paths.js';
import type { Store } from '../store/store.js';
import type { SandboxEntry, SandboxSession } from './sandbox.js';
import { withoutScratch } from './scratch.js';

export interface Recording {
  store: Store;
  /** The workspace before the command. */
  manifest: Manifest;
  /** The globs of `shareIn.ignore`. */
  ignore: readonly string[];
  limits: OutputLimits;
  signal: AbortSignal;
}

export interface LeftOut {
  path: string;
  why: 'kind' | 'name' | 'limits';
}

export interface Changes {
  written: Map<string, ManifestEntry>;
  deleted: string[];
  leftOut: LeftOut[];
}

type File = Extract<SandboxEntry, { kind: 'file' }>;

/** Compares a session with the manifest, and puts the content of what changed into the store. */
export async function recordChanges(session: SandboxSession, recording: Recording): Promise<Changes> {
  const { store, manifest, ignore, signal } = recording;
  const entries = await session.list();
  const files = new Map<string, File>();
  for (const entry of entries) if (entry.kind === 'file') files.set(entry.path, entry);

  const untracked = entries.filter(({ path, kind }) => kind !== 'file' || !manifest.has(path));
  const leftOut: LeftOut[] = [];
  const added: File[] = [];
  for (const entry of await withoutScratch(untracked, { session, files, ignore })) {
    if (entry.kind !== 'file') leftOut.push({ path: entry.path, why: 'kind' });
    else if (!isRecordable(entry.path)) leftOut.push({ path: entry.path, why: 'name' });
    else added.push(entry);
  }

  const changed = await changedFiles(session, files, recording);
  const deleted = [...manifest.keys()].filter((path) => !files.has(path));
  const admitted = admit(
    [...changed, ...added.sort((a, b) => (a.path < b.path ? -1 : 1))],
    deleted,
    recording,
  );
  const written = await mapEach(
    admitted.files,
    async ({ path, executable }): Promise<[string, ManifestEntry]> => {
      signal.throwIfAborted();
      const blob = await store.put(session.read(path));
      return [path, { ...blob, written: true, ...(executable && { executable }) }];
    },
  );
  return { written: new Map(written), deleted, leftOut: leftOut.concat(admitted.leftOut) };
}

function isRecordable(path: string): boolean {
  return pathFault(path) === undefined && cleanPath(path) === path && !/\p{Cc}/u.test(path);
}

/** The files of the manifest that now differ. A file is read only if its size and mode match and it has no hash. */
async function changedFiles(
  session: SandboxSession,
  files: Map<string, File>,
  { manifest, signal }: Recording,
): Promise<File[]> {
  const changed: File[] = [];
  const unsure: File[] = [];
  for (const [path, { sha256, size_bytes, executable = false }] of manifest) {
    const file = files.get(path);
    if (!file) continue;
    if (file.sizeBytes !== size_bytes || file.executable !== executable) changed.push(file);
    else if (file.sha256 === undefined) unsure.push(file);
    else if (file.sha256 !== sha256) changed.push(file);
  }
  const differs = await mapEach(unsure, async ({ path }) => {
    signal.throwIfAborted();
    const hash = createHash('sha256');
    for await (const chunk of session.read(path)) hash.update(chunk);
    return hash.digest('hex') !== manifest.get(path)?.sha256;
  });
  return changed.concat(unsure.filter((_, index) => differs[index]));
}

/** Accepts files in order until the limits are reached. It uses only their sizes, so no huge file is read. */
function admit(
  candidates: File[],
  deleted: string[],
  { manifest, limits }: Recording,
): { files: File[]; leftOut: LeftOut[] } {
  const leftOut: LeftOut[] = [];
  const sizes = new Map<string, number>();
  for (const [path, { written, size_bytes }] of manifest) if (written) sizes.set(path, size_bytes);
  for (const path of deleted) sizes.delete(path);
  let bytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);

  const files: File[] = [];
  for (const file of candidates) {
    const { path, sizeBytes } = file;
    const growth = sizeBytes - (sizes.get(path) ?? 0);
    if (bytes + growth > limits.maxBytes || (!sizes.has(path) && sizes.size >= limits.maxFiles)) {
      leftOut.push({ path, why: 'limits' });
    } else {
      files.push(file);
      sizes.set(path, sizeBytes);
      bytes += growth;
    }
  }
  return { files, leftOut };
}
