import type { Stats } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { DelegateError } from '../../core/errors.js';
import { quote } from '../../core/text/text.js';
import { hashOf, isExecutable, statsOf } from '../disk.js';
import { mapEach } from '../map-each.js';
import { cleanPath, parentsOf, pathFault } from '../paths.js';
import type { FileChange } from './change.js';
import { isInGitFolder } from './git-folder.js';

const CONFLICTS_NAMED = 50;

/** A file that has to be written or deleted. */
export interface Step extends FileChange {
  /** The file that is there now. */
  found: Stats | undefined;
  /** What the executable bit becomes, if the change touches it. */
  executable: boolean | undefined;
}

export interface Conflict {
  path: string;
  /** The rest of a sentence about the path. */
  fault: string;
}

export function conflictError(conflicts: Conflict[]): DelegateError {
  const lines = conflicts
    .slice(0, CONFLICTS_NAMED)
    .map(({ path, fault }) => `  ${JSON.stringify(path)} ${fault}`);
  if (conflicts.length > lines.length) lines.push(`  and ${conflicts.length - lines.length} more`);
  const advice = 'Put these back as they were shared and apply again, or take the diff and merge it.';
  return new DelegateError(
    'conflict',
    ['Nothing was applied, because of conflicts:', ...lines, advice].join('\n'),
  );
}

/** What is left to do in the folder `root`. Reads only, and throws `conflict` unless every file can be changed. */
export async function planApply(root: string, change: FileChange[]): Promise<Step[]> {
  const deleted = new Set(change.filter(({ after }) => !after).map(({ path }) => path));
  const neededFolders = new Set(change.flatMap(({ path, after }) => (after ? parentsOf(path) : [])));
  const folders = new Map<string, Stats | undefined>();

  /** The file at a path, `undefined` if there will be none once the deletions are made, or else a fault. */
  async function look({ path, after }: FileChange): Promise<Stats | string | undefined> {
    if (pathFault(path) !== undefined || cleanPath(path) !== path) return 'is not a path inside the folder';
    if (isInGitFolder(path)) return 'is in a .git, where nothing is ever written; the diff leaves it out';
    for (const parent of parentsOf(path)) {
      if (!folders.has(parent)) folders.set(parent, await statsOf(join(root, parent)));
      const stats = folders.get(parent);
      if (stats?.isSymbolicLink()) return `lies behind the link ${quote(parent)}`;
      if (stats?.isDirectory()) continue;
      return stats && after && !deleted.has(parent) ? `needs ${quote(parent)} to be a folder` : undefined;
    }
    const stats = await statsOf(join(root, path));
    if (!stats || stats.isFile()) return stats;
    if (!stats.isDirectory()) return stats.isSymbolicLink() ? 'is a link' : 'is not a regular file';
    const isExpected = after ? await willBeEmpty(path) : neededFolders.has(path);
    return isExpected ? undefined : 'is a folder';
  }

  async function willBeEmpty(folder: string): Promise<boolean> {
    for (const entry of await readdir(join(root, folder), { withFileTypes: true })) {
      const path = `${folder}/${entry.name}`;
      if (!(entry.isDirectory() ? !isInGitFolder(path) && (await willBeEmpty(path)) : deleted.has(path))) {
        return false;
      }
    }
    return true;
  }

  const seen = await mapEach(change, async (file) => ({ file, found: await look(file) }));
  const identity = ({ dev, ino }: Stats): string => `${dev} ${ino}`;
  const leaving = new Set(
    seen.flatMap(({ file, found }) => (!file.after && typeof found === 'object' ? [identity(found)] : [])),
  );
  const verdicts = await mapEach(seen, async ({ file, found }) => {
    if (typeof found === 'string') return { path: file.path, fault: found };
    // Where a file system ignores case, a file that is renamed to another case is found under its new name too.
    const isOldName = found?.nlink === 1 && !file.before && leaving.has(identity(found));
    return judge(root, file, isOldName ? undefined : found);
  });

  const conflicts = verdicts.filter((verdict) => verdict !== undefined && 'fault' in verdict);
  if (conflicts.length > 0) throw conflictError(conflicts);
  return verdicts.filter((verdict) => verdict !== undefined && 'found' in verdict);
}

/** `undefined` when the file already equals the result. */
async function judge(
  root: string,
  file: FileChange,
  found: Stats | undefined,
): Promise<Step | Conflict | undefined> {
  const { path, before, after } = file;
  const executable = before?.executable === after?.executable ? undefined : after?.executable === true;
  const step = { ...file, found, executable };
  if (!found) {
    if (!after) return undefined;
    return before ? { path, fault: 'is missing' } : step;
  }
  const mayMatch = found.size === before?.size_bytes || found.size === after?.size_bytes;
  const sha256 = mayMatch ? await hashOf(join(root, path)) : '';
  if (sha256 === after?.sha256) {
    return executable === undefined || executable === isExecutable(found.mode) ? undefined : step;
  }
  if (sha256 === before?.sha256) return step;
  return { path, fault: before ? 'has changed since it was shared' : 'is there already, and differs' };
}
