import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** A zombie counts as ended: in a container, nothing may ever reap an orphan. */
export function isAlive(pid: number): boolean {
  if (!existsSync('/proc/self')) {
    return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)]).stdout.toString());
  }
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
