import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { DelegateError } from '../core/errors.js';
import { quote } from '../core/text/text.js';
import { cleanPath, pathFault } from '../files/paths.js';
import { writeHashed } from '../store/blobs.js';
import { systemCode } from '../store/error-code.js';

const NAME_TAKEN = new Set(['EEXIST', 'ENOTDIR', 'EISDIR']);

/** A private, temporary folder that serves as the workspace for files that arrive as streams. */
export interface StagedFiles {
  folder: string;
  /** The SHA-256 of each file, by its path. */
  hashes: Map<string, string>;
  /** `name` comes from outside. It may have folders, and must stay below this one. */
  add(name: string, content: AsyncIterable<Uint8Array>): Promise<void>;
}

/** The folder is removed when `use` ends, however that happens. */
export async function withStagedFiles<Result>(
  use: (staged: StagedFiles) => Promise<Result>,
): Promise<Result> {
  const folder = await mkdtemp(join(tmpdir(), 'delegate-upload-')).catch((error: unknown) => {
    throw asDiskFault(error);
  });
  const hashes = new Map<string, string>();

  async function add(name: string, content: AsyncIterable<Uint8Array>): Promise<void> {
    const fault = nameFault(name);
    if (fault !== undefined) throw refuse(name, fault);
    const path = cleanPath(name);
    try {
      if (path.includes('/')) await mkdir(dirname(join(folder, path)), { recursive: true });
      hashes.set(path, (await writeHashed(join(folder, path), content)).sha256);
    } catch (error) {
      const isTaken = NAME_TAKEN.has(systemCode(error) ?? '');
      throw isTaken ? refuse(name, 'conflicts with a name that another file has') : asDiskFault(error);
    }
  }

  try {
    // TMPDIR may be inside a git repository. An empty .git ends the search for that repository's ignore rules.
    await mkdir(join(folder, '.git')).catch((error: unknown) => {
      throw asDiskFault(error);
    });
    return await use({ folder, hashes, add });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function nameFault(name: string): string | undefined {
  if (/\p{Cc}/u.test(name)) return 'holds a control character';
  if (name.includes('\\')) return 'holds a backslash; separate folders with /';
  // Its `gitdir:` line could name any folder on this machine, whose ignore rules would then be read.
  if (/(^|\/)\.git$/i.test(name)) return 'is a link to a Git folder elsewhere; leave it out';
  return pathFault(name) ?? (/(^|\/)\.{0,2}$/.test(name) ? 'names a folder' : undefined);
}

function refuse(name: string, fault: string): DelegateError {
  return new DelegateError('invalid_argument', `Nothing was started: the file name ${quote(name)} ${fault}.`);
}

function asDiskFault(error: unknown): unknown {
  const code = error instanceof DelegateError ? undefined : systemCode(error);
  if (code === undefined) return error;
  const message = `The server cannot write to its temporary folder (${code}). Try again later.`;
  return new DelegateError('unavailable', message, { cause: error });
}
