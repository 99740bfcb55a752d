/** File system helpers for `collect`, `apply` and the sandbox. */
import { createHash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import { chmod, lstat, realpath, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { streamBlob } from '../store/blobs.js';
import { systemCode } from '../store/error-code.js';
import type { Store } from '../store/store.js';

/** `undefined` when nothing is there. A link is not followed. */
export async function statsOf(path: string | Buffer): Promise<Stats | undefined> {
  try {
    return await lstat(path);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** The real path of a folder, or the one that it will have when it is created. */
export async function realFolder(folder: string): Promise<string> {
  if (await statsOf(folder)) return realpath(folder);
  const path = resolve(folder);
  return dirname(path) === path ? path : join(await realFolder(dirname(path)), basename(path));
}

export async function hashOf(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file) as AsyncIterable<Buffer>) hash.update(chunk);
  return hash.digest('hex');
}

/** As in git, the owner's bit decides. */
export function isExecutable(mode: number): boolean {
  return (mode & 0o100) !== 0;
}

/** Sets the execute bit for everyone who may read the file, or clears it for all. `undefined` changes nothing. */
function permissions(mode: number, executable: boolean | undefined): number {
  const kept = mode & 0o777;
  if (executable === undefined || executable === isExecutable(mode)) return kept;
  return executable ? kept | ((kept & 0o444) >> 2) : kept & 0o666;
}

/** Fetches and verifies a blob, into a file that has the permissions of the one that it will replace. */
export async function writeDraft(
  store: Store,
  draft: string,
  file: { sha256: string; executable?: boolean | undefined; replaces: Stats | undefined },
): Promise<void> {
  const { sha256, executable, replaces } = file;
  await writeFile(draft, streamBlob(store, sha256), { mode: executable ? 0o777 : 0o666 });
  if (replaces) await chmod(draft, permissions(replaces.mode, executable));
}
