import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Ceiling } from '../core/agent.js';
import { MIB } from '../core/limits/limits.js';
import { systemCode } from '../store/error-code.js';
import { ShareRefused } from './ceiling.js';
import { statsOf } from './disk.js';
import { GITIGNORE, IgnoreRules } from './ignore.js';
import { parentsOf, pathWithin } from './paths.js';

const RULES_BYTES = MIB;
/** Git does not follow a link to a `.gitignore` either. */
const NO_FILE_THERE = new Set(['ENOENT', 'ENOTDIR', 'ELOOP']);

/** Says what ignores a path of the host's workspace, or `undefined` when nothing does. Ask one path at a time. */
export type IgnoredBy = (path: string, isFolder: boolean) => Promise<string | undefined>;

/** A ceiling's ignore rules for the folder `root`. Each `.gitignore` is read when a path below it comes up. */
export async function ignoresOnDisk(root: string, { ignore, gitignore }: Ceiling): Promise<IgnoredBy> {
  const own = new IgnoreRules({ globs: ignore, git: gitignore });
  const byGit = gitignore ? await gitignoresFor(root) : undefined;
  return async (path, isFolder) => own.ignoredBy(path, isFolder) ?? byGit?.(path, isFolder);
}

/** In a repository's subfolder the rules from above hold too, unless they ignore that whole folder. */
async function gitignoresFor(root: string): Promise<IgnoredBy> {
  let top = root;
  while (!(await statsOf(join(top, '.git')))) {
    if (dirname(top) === top) return gitignoresFrom(root);
    top = dirname(top);
  }
  const inRepository = gitignoresFrom(top);
  const prefix = pathWithin(top, root) ?? '';
  if (prefix === '') return inRepository;
  if (await inRepository(prefix, true)) return gitignoresFrom(root);
  return (path, isFolder) => inRepository(path === '' ? prefix : `${prefix}/${path}`, isFolder);
}

function gitignoresFrom(top: string): IgnoredBy {
  const rules = new IgnoreRules({});
  const read = new Set<string>();
  return async (path, isFolder) => {
    for (const folder of ['', ...parentsOf(path)]) {
      if (read.has(folder) || rules.ignoredBy(folder, true)) continue;
      read.add(folder);
      // The later text wins, as a .gitignore does over info/exclude.
      const texts = [await excludesOf(join(top, folder)), await textOf(join(top, folder, GITIGNORE))];
      if (texts.some(Boolean)) rules.addGitignore(folder, texts.join('\n'));
    }
    return rules.ignoredBy(path, isFolder);
  };
}

/** The text of `info/exclude`. In a worktree or a submodule, `.git` is a file that says where that is. */
async function excludesOf(folder: string): Promise<string> {
  const pointer = /^gitdir: (.+)/.exec(await textOf(join(folder, '.git')))?.[1];
  const own = resolve(folder, pointer ?? '.git');
  const common = pointer === undefined ? '' : (await textOf(join(own, 'commondir'))).trim();
  return textOf(resolve(own, common, 'info', 'exclude'));
}

/** Empty when there is no such regular file. Rules that cannot be read refuse the share. */
async function textOf(file: string): Promise<string> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const handle = await open(file, flags).catch((error: unknown) => {
    if (!NO_FILE_THERE.has(systemCode(error) ?? '')) throw error;
  });
  try {
    const stats = await handle?.stat();
    if (!handle || !stats?.isFile()) return '';
    if (stats.size > RULES_BYTES) {
      throw new ShareRefused(GITIGNORE, `is over ${RULES_BYTES} bytes; shorten it`);
    }
    return (await handle.readFile('utf8')).replace(/^\uFEFF/, '');
  } finally {
    await handle?.close();
  }
}
