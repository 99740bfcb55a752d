import { expect, test } from 'vitest';
import { takeFiles } from '../../src/activities/take-files.js';
import { runWorkspaceCalls } from '../../src/activities/tools/workspace-tools.js';
import { NewerDataError } from '../../src/core/stored/format.js';
import type { DelegationRequest } from '../../src/core/stored/request.js';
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

test('of a later format is newer data, which no tool reports to the model and no share is refused for', async () => {
  const store = newStore();
  const { sha256: hash } = await store.put(Buffer.from('{"format":2,"tree":{}}'));
  const workspace = { hash, files: 1, bytes: 1 };
  const reading = runWorkspaceCalls({
    store,
    workspace,
    calls: [{ tool: 'Read', args: { file_path: 'a' } }],
    limits: { maxFiles: 1, maxBytes: 1, resultBytes: 1000 },
    signal: new AbortController().signal,
    hideSecrets: String,
  });
  await expect(reading).rejects.toThrow(NewerDataError);
  const request = { seed: { workspace, paths: ['a'] } } as DelegationRequest;
  await expect(takeFiles(store, request, null)).rejects.toThrow(NewerDataError);
});
