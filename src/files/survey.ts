import { type BigIntStats, constants } from 'node:fs';
import { access, lstat, opendir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { systemCode } from '../store/error-code.js';
import { type Allowance, checkedPath, ignoredRefusal, ShareRefused, tooManyFiles } from './ceiling.js';
import { type IgnoredBy, ignoresOnDisk } from './disk-ignores.js';
import { pathWithin, spelling } from './paths.js';

/** Folders with no file to share count against no ceiling, and links can multiply them without end. */
const MAX_EMPTY_FOLDERS = 5000;
/** How far a folder is searched for another spelling of a name. */
const MAX_NAMES = 50_000;

const LEADS_NOWHERE = new Set(['ENOENT', 'ENOTDIR', 'ELOOP']);

/** A folder's `dev` keeps its database and the store here, with every chat's data. No walk enters it. */
const OWN_STATE = '.delegate';

/** A file that may be shared, as it was when it was checked. */
export interface SurveyedFile {
  path: string;
  /** Its place on disk, through no link. */
  real: string;
  stats: BigIntStats;
}

/** Something that a path leads to, inside the workspace. */
interface Found extends SurveyedFile {
  /** The workspace path of `real`. It differs from `path` when links lead there. */
  target: string;
}

/** The files that `paths` name below `folder`, in copy order. Reads no content. Throws `ShareRefused`. */
export async function survey(folder: string, paths: string[], allowance: Allowance): Promise<SurveyedFile[]> {
  const asked = new Set(paths.map(checkedPath));
  const root = await realpath(folder).catch(() => {
    throw new ShareRefused(paths[0] ?? '', "is missing, because the host's workspace folder is");
  });
  const ignoredBy = await naming('.', () => ignoresOnDisk(root, allowance.ceiling));
  const walk = new Walk(root, allowance, ignoredBy);

  const files: SurveyedFile[][] = [];
  for (const path of asked) {
    const found = await walk.named(await asOnDisk(root, path));
    files.push(found.sort((a, b) => (a.path < b.path ? -1 : 1)));
  }
  return files.flat();
}

/** One share's way through the host's workspace. It gives each file once. */
class Walk {
  private readonly seen = new Set<string>();
  private emptyFolders = 0;

  constructor(
    private readonly root: string,
    private readonly allowance: Allowance,
    private readonly ignoredBy: IgnoredBy,
  ) {}

  /** The files at a path that was asked for by name, which must not be ignored. */
  named(path: string): Promise<SurveyedFile[]> {
    return naming(path, async () => {
      const found = await this.find(path, []);
      const rule = await this.ruleAgainst(found);
      if (rule !== undefined) throw ignoredRefusal(path, rule);
      return this.filesOf(found, []);
    });
  }

  /** The files at an entry of a folder, which is skipped if it is ignored. */
  private entry(path: string, ancestors: string[]): Promise<SurveyedFile[]> {
    return naming(path, async () => {
      checkedPath(path);
      const found = await this.find(path, ancestors).catch((error: unknown) => {
        // Repositories hold links that lead nowhere or outside, and sockets. They are no reason to refuse one.
        const isOdd = error instanceof ShareRefused || LEADS_NOWHERE.has(systemCode(error) ?? '');
        if (!isOdd || !this.allowance.ceiling.gitignore) throw error;
      });
      return found && !(await this.ruleAgainst(found)) ? this.filesOf(found, ancestors) : [];
    });
  }

  private async find(path: string, ancestors: string[]): Promise<Found> {
    const real = await realpath(join(this.root, path));
    const target = pathWithin(this.root, real);
    if (target === undefined) throw new ShareRefused(path, 'leaves the workspace by a link');
    const stats = await lstat(real, { bigint: true });
    if (!stats.isFile() && !stats.isDirectory()) {
      throw new ShareRefused(path || '.', 'is not a regular file or a folder');
    }
    if (ancestors.includes(real)) throw new ShareRefused(path, 'is a link to a folder that holds it');
    return { path, real, target, stats };
  }

  /** A link to an ignored file is ignored too. */
  private async ruleAgainst({ path, target, stats }: Found): Promise<string | undefined> {
    const rule = await this.ignoredBy(path, stats.isDirectory());
    return rule ?? (target === path ? undefined : this.ignoredBy(target, stats.isDirectory()));
  }

  private async filesOf(found: Found, ancestors: string[]): Promise<SurveyedFile[]> {
    const { path, real, target, stats } = found;
    if (this.seen.has(path)) return [];
    this.seen.add(path);
    if (stats.isFile()) {
      this.allowance.admit(path, Number(stats.size), target);
      await access(real, constants.R_OK);
      return [found];
    }

    const below: SurveyedFile[][] = [];
    for (const entry of await this.entriesOf(found)) {
      below.push(await this.entry(entry, [...ancestors, real]));
    }
    const files = below.flat();
    if (files.length === 0 && ++this.emptyFolders > MAX_EMPTY_FOLDERS) {
      throw new ShareRefused(
        path || '.',
        `takes the total over ${MAX_EMPTY_FOLDERS} folders with no file to share`,
      );
    }
    return files;
  }

  /** The sorted paths in a folder, without the ignored ones. A folder of millions is refused before it is listed. */
  private async entriesOf({ path, real }: Found): Promise<string[]> {
    const { max_files } = this.allowance.ceiling;
    const entries: string[] = [];
    for await (const entry of await opendir(real, { bufferSize: 256 })) {
      const below = path === '' ? entry.name : `${path}/${entry.name}`;
      // A link may stand for a folder, as a linked `node_modules` does.
      const mayBeFolder =
        entry.isDirectory() || (entry.isSymbolicLink() && (await isFolder(join(real, entry.name))));
      if (entry.name === OWN_STATE || (await this.ignoredBy(below, mayBeFolder))) continue;
      if (entries.push(below) > max_files + MAX_EMPTY_FOLDERS) throw tooManyFiles(path || '.', max_files);
    }
    return entries.sort();
  }
}

async function isFolder(place: string): Promise<boolean> {
  return (await stat(place).catch(() => undefined))?.isDirectory() ?? false;
}

/** Runs work on a path, and turns the operating system's errors into refusals that name it. */
async function naming<Result>(path: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (error) {
    throw asRefusal(path || '.', error);
  }
}

/** The operating system's complaint about a path, as a refusal that does not show the host's own folders. */
export function asRefusal(path: string, error: unknown): unknown {
  const code = systemCode(error);
  if (code === undefined) return error;
  const missing = code === 'ENOENT' || code === 'ENOTDIR';
  const hint = /[*?]/.test(path) ? '; name files or folders, not patterns' : '';
  return new ShareRefused(
    path,
    missing ? `is missing from the workspace${hint}` : `cannot be read (${code})`,
  );
}

/** The path with its accents spelt as the disk has them. */
async function asOnDisk(root: string, path: string): Promise<string> {
  if (path.normalize('NFC') === path.normalize('NFD')) return path;
  const found: string[] = [];
  for (const name of path.split('/')) {
    const folder = join(root, ...found);
    const others = await lstat(join(folder, name)).then(
      () => [],
      () => namesIn(folder).catch(() => []),
    );
    found.push(others.find((other) => spelling(other) === spelling(name)) ?? name);
  }
  return found.join('/');
}

/** Stops at `MAX_NAMES`, so that a folder of millions is never listed. */
async function namesIn(folder: string): Promise<string[]> {
  const names: string[] = [];
  for await (const { name } of await opendir(folder, { bufferSize: 256 })) {
    if (names.push(name) === MAX_NAMES) break;
  }
  return names.sort();
}
