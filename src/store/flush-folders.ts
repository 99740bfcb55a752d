import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { systemCode } from './error-code.js';

/**
 * Windows and some network file systems cannot flush a folder. A parent of the store may be unreadable, and an
 * erasure may just have removed the folder.
 */
const NOT_POSSIBLE = new Set(['EISDIR', 'EPERM', 'EACCES', 'EINVAL', 'ENOTSUP', 'EBADF', 'ENOENT']);

/**
 * Calls fsync on `folder` and on each of its parents up to `top`. Without that, a power failure can lose the name
 * of a new file or folder, even when the file's content was flushed.
 */
export async function flushFolders(folder: string, top: string): Promise<void> {
  const folders = [folder];
  for (let last = folder; last.length > top.length && last !== dirname(last);) {
    folders.push((last = dirname(last)));
  }
  await Promise.all(folders.map(flush));
}

async function flush(folder: string): Promise<void> {
  try {
    const handle = await open(folder);
    await handle.sync().finally(() => handle.close());
  } catch (error) {
    if (!NOT_POSSIBLE.has(systemCode(error) ?? '')) throw error;
  }
}
