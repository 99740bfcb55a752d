import { posix } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { setImmediate as nextTick } from 'node:timers/promises';
import { KIB } from '../core/limits/limits.js';
import { OUT_OF_TIME, withTimeLimit } from '../json-schema/time-limit.js';
import { GITIGNORE, type IgnoreOptions, IgnoreRules } from './ignore.js';

/** The total size of one workspace's `.gitignore` files. Files past this limit are not applied. */
const GITIGNORE_BYTES = 512 * KIB;
const SLICE_MS = 10;
/** A worker agent or a host can write a pattern that takes exponential time to match. */
const SLICE_LIMIT_MS = 250;
const TOTAL_LIMIT_MS = 60_000;

export interface IgnoreSources extends IgnoreOptions {
  /** The workspace's files, of which the `.gitignore` files are read. */
  files: { path: string; sizeBytes: number; read(): AsyncIterable<Uint8Array> }[];
}

/**
 * The entries that are ignored, each with what ignores it. It never blocks a worker's event loop for long, and
 * gives `undefined` when the patterns take too long to match.
 */
export async function findIgnored<Entry extends { path: string; isFolder?: boolean }>(
  entries: Entry[],
  { files, ...options }: IgnoreSources,
): Promise<Map<Entry, string> | undefined> {
  const rules = new IgnoreRules(options);
  const deadline = Date.now() + TOTAL_LIMIT_MS;
  async function inTime<Result>(work: () => Result): Promise<Result | typeof OUT_OF_TIME> {
    await nextTick();
    return Date.now() < deadline ? withTimeLimit(SLICE_LIMIT_MS, work) : OUT_OF_TIME;
  }

  // Outer files go first, because one in an ignored folder does not count.
  const gitignores = files.filter(({ path }) => `/${path}`.endsWith(`/${GITIGNORE}`));
  let room = GITIGNORE_BYTES;
  for (const file of gitignores.sort((a, b) => a.path.length - b.path.length)) {
    const { dir } = posix.parse(file.path);
    const folderRule = await inTime(() => rules.ignoredBy(dir, true));
    if (folderRule === OUT_OF_TIME) return undefined;
    if (folderRule !== undefined || file.sizeBytes > room) continue;
    room -= file.sizeBytes;
    const text = await textOf(file.read());
    if ((await inTime(() => rules.addGitignore(dir, text))) === OUT_OF_TIME) return undefined;
  }

  const ignored = new Map<Entry, string>();
  let next = 0;
  function judgeSlice(): void {
    const sliceEnd = performance.now() + SLICE_MS;
    for (let entry; (entry = entries[next]) && performance.now() < sliceEnd; next++) {
      const rule = rules.ignoredBy(entry.path, entry.isFolder);
      if (rule !== undefined) ignored.set(entry, rule);
    }
  }
  while (next < entries.length) if ((await inTime(judgeSlice)) === OUT_OF_TIME) return undefined;
  return ignored;
}
