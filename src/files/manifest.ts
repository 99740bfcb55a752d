import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { DelegateError } from '../core/errors.js';
import { MIB } from '../core/limits/limits.js';
import { NewerDataError } from '../core/stored/format.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import { parseJson } from '../core/text/json.js';
import { readBlob, refOf } from '../store/blobs.js';
import type { BlobRef, Store } from '../store/store.js';
import { parentsOf, spelling } from './paths.js';

export interface ManifestEntry extends BlobRef {
  /** Set on a file that the worker agent wrote, as against one that it was given. */
  written?: true;
  executable?: true;
}

/** A workspace's files by path. Folders exist only as the prefixes of paths. */
export type Manifest = ReadonlyMap<string, ManifestEntry>;

export interface OutputLimits {
  maxFiles: number;
  maxBytes: number;
}

const MANIFEST_FORMAT = 1;

const laterSchema = z.object({ format: z.number().gt(MANIFEST_FORMAT) });
const storedSchema = z.object({
  format: z.literal(MANIFEST_FORMAT),
  files: z.array(
    z.object({
      path: z.string(),
      sha256: z.string(),
      size_bytes: z.int().nonnegative(),
      written: z.literal(true).optional(),
      executable: z.literal(true).optional(),
    }),
  ),
});

/** The empty workspace is never stored, so that a delegation without files needs no store. */
const EMPTY_HASH = refOf(serialize([])).sha256;

const cache = new LRUCache<string, Manifest>({ max: 1000, maxSize: 16 * MIB });

export async function loadManifest(store: Store, workspace: WorkspaceRef | null): Promise<Manifest> {
  if (workspace === null || workspace.hash === EMPTY_HASH) return new Map();
  const key = cacheKey(store, workspace.hash);
  const cached = cache.get(key);
  if (cached) return cached;

  const bytes = await readBlob(store, workspace.hash);
  const json = parseJson(bytes.toString());
  const stored = storedSchema.safeParse(json);
  if (!stored.success) {
    if (laterSchema.safeParse(json).success) throw new NewerDataError(`the workspace ${workspace.hash}`);
    throw new DelegateError(
      'not_configured',
      `The blob ${workspace.hash} is not a workspace that this version can read. Upgrade durable-delegate.`,
    );
  }
  const manifest = new Map(stored.data.files.map(({ path, ...entry }) => [path, entry]));
  cache.set(key, manifest, { size: bytes.length });
  return manifest;
}

/** With `cached`, this process expects to load it next, and keeps it so as not to parse it again. */
export async function saveManifest(
  store: Store,
  manifest: Manifest,
  { cached = false } = {},
): Promise<WorkspaceRef> {
  const files = sorted([...manifest]);
  const bytes = serialize(files);
  const hash = manifest.size === 0 ? EMPTY_HASH : (await store.put(bytes)).sha256;
  if (cached) cache.set(cacheKey(store, hash), new Map(files), { size: bytes.length });
  return { hash, files: manifest.size, bytes: totalBytes([...manifest.values()]) };
}

function cacheKey(store: Store, hash: string): string {
  return `${hash} ${store.location}`;
}

/** The files come sorted, so that equal workspaces give equal bytes. A flag that is not set takes no bytes. */
function serialize(entries: [string, ManifestEntry][]): Buffer {
  const files = entries.map(([path, { sha256, size_bytes, written, executable }]) => {
    return { path, sha256, size_bytes, written, executable };
  });
  return Buffer.from(JSON.stringify({ format: MANIFEST_FORMAT, files }));
}

/** The file at `path`, or the files of the folder there, sorted. A name spelt exactly wins over a like one. */
export function filesAt(manifest: Manifest, path: string): [string, ManifestEntry][] {
  const entry = manifest.get(path);
  if (entry) return [[path, entry]];
  const prefix = path === '' ? '' : `${spelling(path)}/`;
  return sorted([...manifest].filter(([name]) => spelling(`${name}/`).startsWith(prefix)));
}

/** A file that keeps `path` from being one: it is named like a folder of `path`, or lies below it. */
export function clashWith(manifest: Manifest, path: string): string | undefined {
  const prefix = `${path}/`;
  return (
    parentsOf(path).find((parent) => manifest.has(parent)) ??
    [...manifest.keys()].find((name) => name.startsWith(prefix))
  );
}

export function fitsOutputLimits(entries: ManifestEntry[], { maxFiles, maxBytes }: OutputLimits): boolean {
  const written = entries.filter((entry) => entry.written);
  return written.length <= maxFiles && totalBytes(written) <= maxBytes;
}

function totalBytes(entries: ManifestEntry[]): number {
  return entries.reduce((sum, entry) => sum + entry.size_bytes, 0);
}

function sorted(files: [string, ManifestEntry][]): [string, ManifestEntry][] {
  return files.sort(([a], [b]) => (a < b ? -1 : 1));
}
