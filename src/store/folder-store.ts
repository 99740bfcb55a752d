import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { DelegateError, messageOf } from '../core/errors.js';
import { blobKey, missingBlob, writeHashed } from './blobs.js';
import { systemCode } from './error-code.js';
import type { Store } from './store.js';

/** Faults that waiting does not mend. */
const SET_UP_WRONG = new Set(['EACCES', 'EPERM', 'EROFS', 'ENOTDIR', 'EISDIR', 'EEXIST', 'ELOOP']);

export function folderStore(location: string): Store {
  function explain(cause: unknown): unknown {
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
      const draft = join(location, 'tmp', randomUUID());
      try {
        await mkdir(dirname(draft), { recursive: true });
        const blob = await writeHashed(draft, content, { flush: true });
        const file = join(location, blobKey(blob.sha256));
        await mkdir(dirname(file), { recursive: true });
        // Replacing a blob that is there already renews its age, and mends it if it was damaged.
        await rename(draft, file);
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
