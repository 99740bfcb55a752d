import { chmod, chown, mkdir, mkdtemp, readdir, readlink, realpath } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { statsOf } from '../../files/disk.js';
import { systemCode } from '../../store/error-code.js';
import { sha256 } from '../../store/sha256.js';
import { removeTree } from './walk.js';

const NAME = /^delegate-sandbox-(\w+)-(\d+)-/;
/** Every command updates its folder's modification time, and a worker drops an idle session long before this. */
const ABANDONED_MS = 60 * 60_000;

/** The user that commands run as, where that is not the worker's own. */
export interface User {
  uid: number;
  gid: number;
}

/** One session's folders on disk. Only the worker's user can enter `top`. */
export interface SessionFolder {
  top: string;
  workspace: string;
  tmp: string;
}

export async function createSessionFolder(user: User | undefined): Promise<SessionFolder> {
  const top = await mkdtemp(
    join(await realpath(tmpdir()), `delegate-sandbox-${await machine()}-${process.pid}-`),
  );
  const folder = { top, workspace: join(top, 'workspace'), tmp: join(top, 'tmp') };
  try {
    await makeFolder(folder.workspace, user);
    await makeFolder(folder.tmp, user);
    return folder;
  } catch (error) {
    await removeTree(top);
    throw error;
  }
}

export async function makeFolder(place: string, user: User | undefined): Promise<void> {
  await mkdir(place);
  await chmod(place, 0o755);
  if (user) await chown(place, user.uid, user.gid);
}

/** Removes this user's folders whose worker has died, or which have not been used for an hour. It never throws. */
export async function removeAbandonedFolders(): Promise<void> {
  const here = await machine();
  for (const name of await readdir(tmpdir()).catch(() => [])) {
    const [, where, pid] = NAME.exec(name) ?? [];
    if (!pid) continue;
    const place = join(tmpdir(), name);
    const stats = await statsOf(place).catch(() => undefined);
    if (!stats || stats.uid !== (process.getuid?.() ?? stats.uid)) continue;
    if (Date.now() - stats.mtimeMs > ABANDONED_MS || (where === here && hasEnded(Number(pid)))) {
      // Another worker may be removing it too.
      await removeTree(place).catch(() => undefined);
    }
  }
}

/** Containers can share a folder, and a process ID means something only within one of them. */
async function machine(): Promise<string> {
  return sha256(hostname() + (await readlink('/proc/self/ns/pid').catch(() => ''))).slice(0, 8);
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return systemCode(error) === 'ESRCH';
  }
}
