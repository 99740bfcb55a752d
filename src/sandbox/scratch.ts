import { DelegateError } from '../core/errors.js';
import { findIgnored } from '../files/find-ignored.js';
import { GITIGNORE } from '../files/ignore.js';
import type { SandboxEntry, SandboxSession } from './sandbox.js';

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
  const ignored = await findIgnored(entries, {
    globs: ignore,
    git: true,
    files: [...files].map(([path, { sizeBytes }]) => ({ path, sizeBytes, read: () => session.read(path) })),
  });
  if (ignored) return entries.filter((entry) => !ignored.has(entry));
  throw new DelegateError(
    'invalid_argument',
    `The command ran, but no change was recorded: the patterns in ${GITIGNORE} take too long to match. Simplify them.`,
  );
}
