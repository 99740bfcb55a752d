import { randomUUID } from 'node:crypto';
import { mkdir, open, readFile, rename, rm, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { DelegateError, messageOf } from '../core/errors.js';
import { blobKey, missingBlob, refOf, writeHashed } from './blobs.js';
import { diskFault } from './disk-fault.js';
import { systemCode } from './error-code.js';
import type { Store } from './store.js';

/** Faults that waiting does not fix. */
const SET_UP_WRONG = new Set(['EACCES', 'EPERM', 'ENOTDIR', 'EISDIR', 'EEXIST', 'ELOOP']);

export function folderStore(location: string): Store {
  function explain(cause: unknown): unknown {
    const fault = diskFault(`The store ${location}`, cause);
    if (fault) return fault;
    const code = systemCode(cause);
    if (code === undefined) return cause;
    const message = `The store ${location} cannot be used (${messageOf(cause)}).`;
    return SET_UP_WRONG.has(code)
      ? new DelegateError('not_configured', `${message} Name a folder that this process may write.`, {
          cause,
        })
      : new DelegateError('unavailable', `${message} Check its disk, then try again.`, { cause });
  }

  return {
    location,

    async put(content) {
      if (content instanceof Uint8Array) {
        const blob = refOf(content);
        if (await renewed(join(location, blobKey(blob.sha256)), content)) return blob;
      }
      const draft = join(location, 'tmp', randomUUID());
      try {
        await mkdir(dirname(draft), { recursive: true });
        const blob = await writeHashed(draft, content, { flush: true });
        const file = join(location, blobKey(blob.sha256));
        // Replacing a blob that is there already renews its age, and fixes it if it was damaged.
        await rename(draft, file).catch(async () => {
          await mkdir(dirname(file), { recursive: true });
          await rename(draft, file);
        });
        return blob;
      } catch (error) {
        await rm(draft, { force: true }).catch(() => undefined);
        throw explain(error);
      }
    },

    async open(sha256) {
      try {
        return (await open(join(location, blobKey(sha256)))).createReadStream();
      } catch (error) {
        throw systemCode(error) === 'ENOENT' ? missingBlob(location, sha256) : explain(error);
      }
    },

    close: () => undefined,
  };
}

/** Whether the blob is there already and sound, and has had its age renewed: that saves a write and a flush. */
async function renewed(file: string, content: Uint8Array): Promise<boolean> {
  try {
    if (!(await readFile(file)).equals(content)) return false;
    const now = new Date();
    await utimes(file, now, now);
    return true;
  } catch {
    return false;
  }
}
