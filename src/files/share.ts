import { type BigIntStats, constants } from 'node:fs';
import { type FileHandle, open, realpath } from 'node:fs/promises';
import type { Ceiling } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import { KIB } from '../core/limits/limits.js';
import type { Seed } from '../core/stored/workspace.js';
import { gathered } from '../store/blobs.js';
import type { Store } from '../store/store.js';
import { allowanceOf, orRefusal, ShareRefused } from './ceiling.js';
import { isExecutable } from './disk.js';
import { saveManifest } from './manifest.js';
import { mapEach } from './map-each.js';
import { asRefusal, survey, type SurveyedFile } from './survey.js';

export interface Share {
  /** The host's workspace folder. */
  root: string;
  paths: string[];
  /** `null` when the agent takes no files. */
  ceiling: Ceiling | null;
  store: Store;
}

/** A file this small is read whole, so that a store knows its hash before it writes, and may skip that. */
const WHOLE_BYTES = 64 * KIB;
/** A 0.1 worker needs the seed's list of paths, and refuses more files than this. Later workers need no list. */
const LISTED_FILES = 1000;

/** Copies a host's files into the store, once all of them have passed every rule. */
export async function shareFiles({ root, paths, ceiling, store }: Share): Promise<Seed | Refusal> {
  return orRefusal(async () => {
    const files = paths.length === 0 ? [] : await survey(root, paths, allowanceOf(ceiling, paths));
    const entries = await mapEach(files, async (file) => {
      const content = file.stats.size <= WHOLE_BYTES ? await gathered(contentOf(file)) : contentOf(file);
      const executable = isExecutable(Number(file.stats.mode)) || undefined;
      return [file.path, { ...(await store.put(content)), executable }] as const;
    });
    return {
      workspace: await saveManifest(store, new Map(entries)),
      paths: files.length <= LISTED_FILES ? files.map(({ path }) => path) : [],
      ...(ceiling?.gitignore && { gitignore: true }),
    };
  });
}

/** The bytes of the very file that was checked. It throws before its end, so a store keeps no other. */
async function* contentOf({ path, real, stats }: SurveyedFile): AsyncGenerator<Buffer> {
  const changed = () => new ShareRefused(path, 'changed while it was being copied; try again');
  let handle: FileHandle | undefined;
  try {
    // Without O_NONBLOCK, opening a FIFO that has taken the file's place would wait for a writer.
    handle = await open(real, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    if (!isSame(stats, await handle.stat({ bigint: true })) || (await realpath(real)) !== real) {
      throw changed();
    }
    // A read stream would cost more than reading a small file does.
    for (let left = Number(stats.size); left > 0;) {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(Math.min(left, WHOLE_BYTES)));
      if (bytesRead === 0) throw changed();
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
    if (!isSame(stats, await handle.stat({ bigint: true }))) throw changed();
  } catch (error) {
    throw asRefusal(path, error);
  } finally {
    await handle?.close();
  }
}

function isSame(before: BigIntStats, now: BigIntStats): boolean {
  return (['dev', 'ino', 'mode', 'size', 'mtimeNs'] as const).every((field) => before[field] === now[field]);
}
