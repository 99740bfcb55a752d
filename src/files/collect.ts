import { createHash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import { chmod, lstat, mkdir, mkdtemp, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { DelegateError, messageOf } from '../core/errors.js';
import type { Output } from '../core/public-data.js';
import { quote } from '../core/text/text.js';
import { streamBlob } from '../store/blobs.js';
import { systemCode } from '../store/error-code.js';
import type { Store } from '../store/store.js';
import { mapEach } from './map-each.js';
import { cleanPath, parentsOf, pathFault, pathWithin } from './paths.js';

interface Placement {
  output: Output;
  /** Where it goes, through no link. */
  target: string;
  replaces: Stats | undefined;
}

/**
 * Writes outputs below `folder`. Every path is checked, and every blob fetched and verified, before the
 * first file is put in place.
 */
export async function collectOutputs(
  store: Store,
  outputs: Output[],
  folder: string,
  { overwrite = false }: { overwrite?: boolean } = {},
): Promise<void> {
  try {
    const root = (await statsOf(folder)) ? await realpath(folder) : resolve(folder);
    const placements = await plan(root, outputs, overwrite);
    await mkdir(root, { recursive: true });
    if (placements.length > 0) await place(store, root, placements);
  } catch (cause) {
    if (systemCode(cause) === undefined) throw cause;
    const message = `Cannot collect into ${quote(folder)} (${messageOf(cause)}). Name a folder that can be written.`;
    throw new DelegateError('invalid_argument', message, { cause });
  }
}

async function plan(root: string, outputs: Output[], overwrite: boolean): Promise<Placement[]> {
  const placements: Placement[] = [];
  const files = new Set<string>();
  const folders = new Set<string>();
  for (const output of outputs) {
    const { path } = output;
    const real = await locate(root, path);
    const parents = parentsOf(real);
    if (files.has(real) || folders.has(real) || parents.some((parent) => files.has(parent))) {
      throw refuse(path, 'needs a name that another output has');
    }
    files.add(real);
    for (const parent of parents) folders.add(parent);

    const target = join(root, real);
    const replaces = await statsOf(target);
    if (replaces) {
      if (!replaces.isFile()) throw refuse(path, 'is there already, and is not a regular file');
      if (replaces.size === output.size_bytes && (await hashOf(target)) === output.sha256) continue;
      if (!overwrite) {
        throw refuse(
          path,
          'is there already, and differs',
          'To replace it, set overwrite (--overwrite in the command).',
        );
      }
    }
    placements.push({ output, target, replaces });
  }
  return placements;
}

/** Where a path leads below `root`, once the links that are already there have been followed. */
async function locate(root: string, path: string): Promise<string> {
  if (pathFault(path) !== undefined || cleanPath(path) !== path) {
    throw refuse(path, 'is not a plain path inside the folder');
  }
  let real = '';
  for (const name of path.split('/')) {
    const next = join(root, real, name);
    const isLink = (await statsOf(next))?.isSymbolicLink();
    const followed = isLink ? await realpath(next).catch(() => undefined) : next;
    const inside = followed === undefined ? undefined : pathWithin(root, followed);
    if (inside === undefined) throw refuse(path, 'leaves the folder by a link');
    real = inside;
  }
  return real;
}

async function place(store: Store, root: string, placements: Placement[]): Promise<void> {
  const drafts = await mkdtemp(join(root, '.collecting-'));
  try {
    const ready = await mapEach(placements, async (placement, index) => {
      const draft = join(drafts, String(index));
      await writeFile(draft, streamBlob(store, placement.output.sha256));
      if (placement.replaces) await chmod(draft, placement.replaces.mode & 0o777);
      return { ...placement, draft };
    });
    for (const { output, target, replaces, draft } of ready) {
      // Fetching takes time, and on some file systems two names that differ only in case are one file.
      const moved = join(root, await locate(root, output.path)) !== target;
      if (moved || (!replaces && (await statsOf(target)))) {
        const message = `${quote(output.path)} changed during the collection, which stopped there. Try again.`;
        throw new DelegateError('invalid_argument', message);
      }
      await mkdir(dirname(target), { recursive: true });
      await rename(draft, target);
    }
  } finally {
    await rm(drafts, { recursive: true, force: true });
  }
}

function refuse(path: string, fault: string, advice = 'Collect into another folder.'): DelegateError {
  return new DelegateError('invalid_argument', `Nothing was collected: ${quote(path)} ${fault}. ${advice}`);
}

async function statsOf(path: string): Promise<Stats | undefined> {
  try {
    return await lstat(path);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

async function hashOf(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file) as AsyncIterable<Buffer>) hash.update(chunk);
  return hash.digest('hex');
}
