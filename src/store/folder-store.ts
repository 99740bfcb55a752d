import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, readFile, rename, rm, stat, utimes } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { DelegateError, messageOf } from '../core/errors.js';
import { blobKey, type Content, missingBlob, refOf, writeHashed } from './blobs.js';
import { diskFault } from './disk-fault.js';
import { systemCode } from './error-code.js';
import { flushFolders } from './flush-folders.js';
import type { BlobRef, Store, StoreRoot } from './store.js';

/** Error codes that mean a wrong configuration, so a retry would not help. */
const SET_UP_WRONG = new Set(['EACCES', 'EPERM', 'ENOTDIR', 'EISDIR', 'EEXIST', 'ELOOP']);

export function folderStore(location: string): StoreRoot {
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

  /** The result of `work`, or `undefined` if the file or folder that it needs is not there. */
  async function unlessAbsent<Result>(work: Promise<Result>): Promise<Result | undefined> {
    try {
      return await work;
    } catch (error) {
      if (systemCode(error) === 'ENOENT') return undefined;
      throw explain(error);
    }
  }

  /**
   * Writes a temporary file and renames it into place. The content and the name are both on disk before this
   * returns, because history will refer to the file. The temporary file is below `folder`, so erasing that folder
   * also removes one that a crash left.
   */
  async function place(folder: string, content: Content, name: (blob: BlobRef) => string): Promise<BlobRef> {
    const draft = join(folder, 'tmp', randomUUID());
    try {
      const newForDraft = await mkdir(dirname(draft), { recursive: true });
      const blob = await writeHashed(draft, content, { flush: true });
      const file = join(folder, name(blob));
      let newForFile: string | undefined;
      // Replacing a blob that is there already renews its age, and fixes it if it was damaged.
      await rename(draft, file).catch(async () => {
        newForFile = await mkdir(dirname(file), { recursive: true });
        await rename(draft, file);
      });
      await flushFolders(dirname(file), dirname(newForDraft ?? newForFile ?? file));
      return blob;
    } catch (error) {
      await rm(draft, { force: true }).catch(() => undefined);
      throw explain(error);
    }
  }

  const blobsIn = (folder: string): Store => ({
    location,

    async put(content) {
      if (content instanceof Uint8Array) {
        const blob = refOf(content);
        if (await renewed(join(location, folder, blobKey(blob.sha256)), content)) return blob;
      }
      return place(join(location, folder), content, ({ sha256 }) => blobKey(sha256));
    },

    async open(sha256) {
      const file = await unlessAbsent(open(join(location, folder, blobKey(sha256))));
      if (!file) throw missingBlob(location, sha256);
      return file.createReadStream();
    },

    close: () => undefined,
  });

  async function* keysBelow(folder: string): AsyncGenerator<string> {
    for (const entry of (await unlessAbsent(readdir(join(location, folder), { withFileTypes: true }))) ??
      []) {
      if (entry.isDirectory()) yield* keysBelow(`${folder}/${entry.name}`);
      else yield `${folder}/${entry.name}`;
    }
  }

  return {
    ...blobsIn(''),
    blobsIn,
    async write(key, bytes) {
      await place(join(location, dirname(key)), bytes, () => basename(key));
    },
    read: (key) => unlessAbsent(readFile(join(location, key))),
    has: async (key) => (await unlessAbsent(stat(join(location, key)))) !== undefined,
    remove: (key) => unlessAbsent(rm(join(location, key))),

    async *list(folder) {
      for await (const key of keysBelow(folder)) {
        const stats = await unlessAbsent(stat(join(location, key)));
        if (stats) yield { key, modified: stats.mtime };
      }
    },

    async removeFolder(folder) {
      let count = 0;
      for (const keys = keysBelow(folder); !(await keys.next()).done;) count += 1;
      await unlessAbsent(rm(join(location, folder), { recursive: true, force: true, maxRetries: 3 }));
      return count;
    },
  };
}

/** If the blob already exists and is intact, updates its modification time. That saves a write and a flush. */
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
