import { type BigIntStats, constants } from 'node:fs';
import { access, lstat, opendir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { systemCode } from '../store/error-code.js';
import { type Allowance, checkedPath, ShareRefused, tooManyFiles } from './ceiling.js';
import { pathWithin, spelling } from './paths.js';

/** Empty folders count against no ceiling, and links can multiply them without end. */
const MAX_FOLDERS = 5000;
/** How far a folder is searched for another spelling of a name. */
const MAX_NAMES = 50_000;

/** A folder's `dev` keeps its database and the store here, with every chat's data. No walk enters it. */
const OWN_STATE = '.delegate';

/** A file that may be shared, as it was when it was checked. */
export interface SurveyedFile {
  path: string;
  /** Its place on disk, through no link. */
  real: string;
  stats: BigIntStats;
}

/** The files that `paths` name below `folder`, in copy order. Reads no content. Throws `ShareRefused`. */
export async function survey(folder: string, paths: string[], allowance: Allowance): Promise<SurveyedFile[]> {
  const asked = new Set(paths.map(checkedPath));
  const root = await realpath(folder).catch(() => {
    throw new ShareRefused(paths[0] ?? '', "is missing, because the host's workspace folder is");
  });
  const seen = new Set<string>();
  let folders = 0;

  async function* filesAt(path: string, ancestors: string[]): AsyncGenerator<SurveyedFile> {
    if (seen.has(path)) return;
    seen.add(path);
    const label = path || '.';
    try {
      checkedPath(label);
      const real = await realpath(join(root, path));
      const target = pathWithin(root, real);
      if (target === undefined) throw new ShareRefused(label, 'leaves the workspace by a link');
      const stats = await lstat(real, { bigint: true });

      if (stats.isFile()) {
        allowance.admit(path, Number(stats.size), target);
        await access(real, constants.R_OK);
        yield { path, real, stats };
        return;
      }
      if (!stats.isDirectory()) throw new ShareRefused(label, 'is not a regular file or a folder');
      if (ancestors.includes(real)) throw new ShareRefused(label, 'is a link to a folder that holds it');
      if (++folders > MAX_FOLDERS) {
        throw new ShareRefused(label, `takes the total over ${MAX_FOLDERS} folders`);
      }
      const most = allowance.maxFiles + MAX_FOLDERS;
      const names = await namesIn(real, most + 1);
      if (names.length > most) throw tooManyFiles(label, allowance.maxFiles);
      for (const name of names.filter((each) => each !== OWN_STATE)) {
        yield* filesAt(path === '' ? name : `${path}/${name}`, [...ancestors, real]);
      }
    } catch (error) {
      throw asRefusal(label, error);
    }
  }

  const files: SurveyedFile[] = [];
  for (const path of asked) {
    const found: SurveyedFile[] = [];
    for await (const file of filesAt(await asOnDisk(root, path), [])) found.push(file);
    files.push(...found.sort((a, b) => (a.path < b.path ? -1 : 1)));
  }
  return files;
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
      () => namesIn(folder, MAX_NAMES).catch(() => []),
    );
    found.push(others.find((other) => spelling(other) === spelling(name)) ?? name);
  }
  return found.join('/');
}

/** Stops at `most`, so that a folder of millions is never listed. */
async function namesIn(folder: string, most: number): Promise<string[]> {
  const names: string[] = [];
  for await (const { name } of await opendir(folder, { bufferSize: 256 })) {
    if (names.push(name) === most) break;
  }
  return names.sort();
}
