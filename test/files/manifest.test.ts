import { expect, test } from 'vitest';
import { loadManifest, saveManifest } from '../../src/files/manifest.js';
import { sha256 } from '../../src/store/sha256.js';
import { newStore } from '../support/folders.js';

const blob = { sha256: sha256('a'), size_bytes: 1 };

test('a workspace with no executable file has the hash that release 0.1 gave it', async () => {
  const stored = `{"format":1,"files":[{"path":"a","sha256":"${blob.sha256}","size_bytes":1,"written":true}]}`;
  const { hash } = await saveManifest(newStore(), new Map([['a', { ...blob, written: true }]]));
  expect(hash).toBe(sha256(stored));
});

test('keeps the executable bit', async () => {
  const store = newStore();
  const manifest = new Map([['run.sh', { ...blob, executable: true as const }]]);
  expect(await loadManifest(store, await saveManifest(store, manifest))).toEqual(manifest);
});
