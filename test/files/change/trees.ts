import { chmodSync, lstatSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type { Journal } from '../../../src/core/stored/journal.js';
import { changeOf } from '../../../src/files/change/change.js';
import { saveManifest } from '../../../src/files/manifest.js';
import { refOf } from '../../../src/store/blobs.js';
import type { Store } from '../../../src/store/store.js';
import { folderWith } from '../../support/folders.js';

export interface File {
  content: string | Uint8Array;
  executable?: boolean;
}
/** A string stands for a plain file with that text. */
export type Tree = Record<string, File | string>;

const filesOf = (tree: Tree) =>
  Object.entries(tree).map(([path, file]): [string, File] => [
    path,
    typeof file === 'string' ? { content: file } : file,
  ]);

export function folderOf(tree: Tree): string {
  const folder = folderWith(Object.fromEntries(filesOf(tree).map(([path, { content }]) => [path, content])));
  for (const [path, { executable }] of filesOf(tree)) {
    chmodSync(join(folder, path), executable ? 0o755 : 0o644);
  }
  return folder;
}

/** Everything below a folder, with each file's hash and executable bit. */
export function snapshot(folder: string, prefix = ''): string[] {
  return readdirSync(folder)
    .sort()
    .flatMap((name) => {
      const [place, path] = [join(folder, name), prefix + name];
      const stats = lstatSync(place);
      if (stats.isDirectory()) return [`${path}/`, ...snapshot(place, `${path}/`)];
      return [stats.isFile() ? `${path} ${refOf(readFileSync(place)).sha256} ${stats.mode & 0o100}` : path];
    });
}

/** The change of a delegation that was given one tree and left another, with a store that holds both. */
export async function changeBetween(before: Tree, after: Tree) {
  const blobs = new Map<string, Uint8Array>();
  const store: Store = {
    location: 'memory',
    async put(content) {
      const blob = refOf(content as Uint8Array);
      blobs.set(blob.sha256, content as Uint8Array);
      return blob;
    },
    open: async (sha256) => Readable.from([Buffer.from(blobs.get(sha256)!)]),
    close: () => undefined,
  };
  async function workspaceOf(tree: Tree) {
    const entries = filesOf(tree).map(
      async ([path, { content, executable }]) =>
        [path, { ...(await store.put(Buffer.from(content))), executable: executable || undefined }] as const,
    );
    return saveManifest(store, new Map(await Promise.all(entries)));
  }
  const entries = [
    { type: 'resolved', workspace: await workspaceOf(before) },
    { type: 'files_written', workspace: await workspaceOf(after) },
  ];
  const journal = { request: {}, entries } as Journal;
  return {
    store,
    change: await changeOf(store, journal, () => Promise.reject(new Error('It continues nothing.'))),
  };
}
