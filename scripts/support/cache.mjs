import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';

/** A path in the user's cache, beside the Temporal CLI that the package installs there. */
export function cachePath(...names) {
  const { XDG_CACHE_HOME = '' } = process.env;
  const cache = isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), '.cache');
  return join(cache, 'durable-delegate', ...names);
}

/**
 * Makes the file or folder `path` unless it exists. `make` works in a scratch folder and returns what to
 * move into place, so interrupted work is never taken for finished work.
 */
export async function makeOnce(path, make) {
  if (existsSync(path)) return path;
  await mkdir(dirname(path), { recursive: true });
  const scratch = await mkdtemp(`${path}.partial-`);
  try {
    await rename(await make(scratch), path);
  } catch (error) {
    // Another process may have made it meanwhile.
    if (!existsSync(path)) throw error;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return path;
}
