import { posix } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { setImmediate as nextTick } from 'node:timers/promises';
import { DelegateError } from '../core/errors.js';
import { KIB } from '../core/limits/limits.js';
import { GITIGNORE, IgnoreRules } from '../files/ignore.js';
import { OUT_OF_TIME, withTimeLimit } from '../json-schema/time-limit.js';
import type { SandboxEntry, SandboxSession } from './sandbox.js';

/** For all the `.gitignore` files that are read after one command. Those past it are not applied. */
const GITIGNORE_BYTES = 512 * KIB;
const SLICE_MS = 10;
/** A command can write a pattern that takes exponential time to match. */
const SLICE_LIMIT_MS = 250;
const TOTAL_LIMIT_MS = 60_000;

interface Context {
  session: SandboxSession;
  files: ReadonlyMap<string, { sizeBytes: number }>;
  ignore: readonly string[];
}

/** The entries that are not under `.git`, `shareIn.ignore`, or a `.gitignore` as the command left it. */
export async function withoutScratch(
  entries: SandboxEntry[],
  { session, files, ignore }: Context,
): Promise<SandboxEntry[]> {
  if (entries.length === 0) return [];
  const rules = new IgnoreRules({ globs: ignore, git: true });
  const deadline = Date.now() + TOTAL_LIMIT_MS;
  function inTime<Result>(work: () => Result): Result {
    const result = Date.now() < deadline ? withTimeLimit(SLICE_LIMIT_MS, work) : OUT_OF_TIME;
    if (result !== OUT_OF_TIME) return result;
    throw new DelegateError(
      'invalid_argument',
      `The command ran, but no change was recorded: the patterns in ${GITIGNORE} take too long to match. Simplify them.`,
    );
  }

  // Outer files go first, because one in an ignored folder does not count.
  const gitignores = [...files].filter(([path]) => `/${path}`.endsWith(`/${GITIGNORE}`));
  let room = GITIGNORE_BYTES;
  for (const [path, { sizeBytes }] of gitignores.sort(([a], [b]) => a.length - b.length)) {
    const { dir } = posix.parse(path);
    await nextTick();
    if (sizeBytes > room || inTime(() => rules.ignoredBy(dir, true))) continue;
    room -= sizeBytes;
    const text = await textOf(session.read(path));
    inTime(() => rules.addGitignore(dir, text));
  }

  const kept = new Set<SandboxEntry>();
  for (let next = 0; next < entries.length;) {
    await nextTick();
    inTime(() => {
      const sliceEnd = performance.now() + SLICE_MS;
      for (let entry; (entry = entries[next]) && performance.now() < sliceEnd; next++) {
        if (!rules.ignoredBy(entry.path)) kept.add(entry);
      }
    });
  }
  return [...kept];
}
