import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { runWorkspaceCalls, WORKSPACE_TOOLS } from '../../../src/activities/tools/workspace-tools.js';
import { DelegateError } from '../../../src/core/errors.js';
import type { JsonObject } from '../../../src/core/text/json.js';
import { byteLength } from '../../../src/core/text/text.js';
import { blobKey, refOf } from '../../../src/store/blobs.js';
import type { Store } from '../../../src/store/store.js';
import { newStore } from '../../support/folders.js';
import { hideSecrets, LIMITS, workspaceWith } from './workspace-calls.js';

const write = { tool: 'Write', args: { file_path: 'a', content: 'a' } };
const onEmpty = (store: Store, calls: { tool: string; args: JsonObject }[]) =>
  runWorkspaceCalls({
    store,
    workspace: null,
    calls,
    limits: LIMITS,
    hideSecrets,
    signal: new AbortController().signal,
  });

it('classifies the tools as local, idempotent and untainting', () => {
  expect(WORKSPACE_TOOLS.map(({ name, capabilities }) => `${name} ${capabilities.join()}`)).toEqual([
    'Read local-read',
    'Write local-write',
    'Edit local-write',
    'Glob local-read',
    'Grep local-read',
  ]);
  for (const spec of WORKSPACE_TOOLS) {
    expect(spec).toMatchObject({
      kind: 'workspace',
      idempotent: true,
      taints: false,
      requires_approval: false,
    });
  }
});

describe('the calls of a reply', () => {
  it('run in order, go on after an error, and report each written file once', async () => {
    const { reply } = await workspaceWith({ given: 'given' });
    const { results, written } = await reply([
      ['Write', { file_path: '/notes/a.md', content: 'one two' }],
      ['Edit', { file_path: './notes/a.md', old_string: 'one', new_string: 1 }],
      ['Edit', { file_path: 'notes/a.md' }],
      ['Edit', { file_path: 'notes\\a.md', old_string: 'two', new_string: '2', replace_all: null }],
      ['Read', { file_path: 'notes/a.md' }],
    ]);
    expect(results.map(({ is_error }) => is_error)).toEqual([false, false, true, false, false]);
    expect(results[2]?.text).toBe('Invalid arguments. old_string is required; new_string is required.');
    expect(results[4]?.text).toBe('1\t1 2');
    expect(written).toEqual([{ path: 'notes/a.md', ...refOf(Buffer.from('1 2')) }]);
  });

  it('need no store until something is written', async () => {
    const store = newStore();
    const { results, workspace } = await onEmpty(store, [
      { tool: 'Read', args: { file_path: 'a' } },
      { tool: 'Glob', args: { pattern: '**' } },
      { tool: 'Grep', args: { pattern: 'a' } },
    ]);
    expect(results.map(({ is_error }) => is_error)).toEqual([true, false, false]);
    expect(workspace).toBeNull();
    expect(existsSync(store.location)).toBe(false);
  });

  it('give an error result for a blob that has expired', async () => {
    const { store, call } = await workspaceWith({ a: 'a' });
    rmSync(join(store.location, blobKey(refOf(Buffer.from('a')).sha256)));
    expect(await call('Read', { file_path: 'a' })).toMatch(/^error: .* has no blob/);
  });

  it('claim no write when the workspace cannot be saved', async () => {
    const store = newStore();
    let puts = 0;
    const put: Store['put'] = (content) =>
      ++puts === 1 ? store.put(content) : Promise.reject(new DelegateError('not_configured', 'Denied.'));
    expect(await onEmpty({ ...store, put }, [write])).toEqual({
      results: [{ text: 'Denied.', is_error: true }],
      workspace: null,
      written: [],
    });
  });

  it('throw when the store is unavailable, and on an abort', async () => {
    const down = new DelegateError('unavailable', 'Down.');
    await expect(onEmpty({ ...newStore(), put: () => Promise.reject(down) }, [write])).rejects.toBe(down);
    const { reply } = await workspaceWith({});
    await expect(reply([['Write', write.args]], AbortSignal.abort('stop'))).rejects.toBe('stop');
  });

  it.each([60, 300])('each give at most %i bytes', async (resultBytes) => {
    const { reply } = await workspaceWith({ ['é'.repeat(100)]: '😀'.repeat(999) }, { resultBytes });
    const { results } = await reply([
      ['Read', { file_path: 'é'.repeat(100) }],
      ['Read', { file_path: 'ü'.repeat(125) }],
      ['Grep', { pattern: '.', output_mode: 'content' }],
    ]);
    for (const { text } of results) {
      expect(byteLength(text)).toBeLessThanOrEqual(resultBytes);
      expect(text).toContain('[cut');
    }
  });
});

describe('Write', () => {
  it.each([
    ['../a', 'leaves the workspace'],
    ['docs', 'cannot share a name'],
    ['docs/a.md/b', 'cannot share a name'],
    ['new/', 'names a folder'],
    ['', 'names a folder'],
    ['a\u001b[2J', 'control character'],
    ['a\ud800', 'no name can'],
    ['é'.repeat(128), 'over 255 bytes'],
  ])('refuses the path %j', async (file_path, reason) => {
    const { reply } = await workspaceWith({ 'docs/a.md': '' });
    expect(await reply([['Write', { file_path, content: '' }]])).toMatchObject({
      results: [{ is_error: true, text: expect.stringContaining(reason) }],
      written: [],
    });
  });

  it.each(['__proto__', 'constructor/a', '報告 1.md', 'x'.repeat(255)])(
    'keeps a file named %j',
    async (file_path) => {
      const { call } = await workspaceWith({});
      await call('Write', { file_path, content: 'it' });
      expect(await call('Read', { file_path })).toBe('1\tit');
    },
  );

  it("uses the workspace's spelling of an accent", async () => {
    const folder = 'café'.normalize('NFD');
    const { reply } = await workspaceWith({ [`${folder}/a`]: '' });
    const { written } = await reply(
      ['café/a', 'café/b'].map((file_path) => ['Write', { file_path, content: 'x' }]),
    );
    expect(written.map(({ path }) => path)).toEqual([`${folder}/a`, `${folder}/b`]);
  });

  it('stops just over the limits, which count written files across replies', async () => {
    const { call } = await workspaceWith({ given: 'counts for nothing' }, { maxFiles: 2, maxBytes: 5 });
    const put = (file_path: string, content: string) => call('Write', { file_path, content });
    expect(await put('a', '123')).toMatch(/^Wrote 3 bytes/);
    expect(await put('b', '456')).toMatch(/^error: Not written/);
    expect(await put('b', '45')).toMatch(/^Wrote/);
    expect(await put('c', '')).toMatch(/^error: Not written/);
    expect(await put('a', 'abc')).toMatch(/^Wrote/);
  });
});

it('takes paths and globs under /workspace', async () => {
  const { call } = await workspaceWith({ 'src/a.ts': 'one', 'workspace/old': 'kept' });
  expect(await call('Write', { file_path: '/workspace/workspace/b', content: 'two' })).toContain(
    '"workspace/b"',
  );
  expect(
    await call('Edit', { file_path: '/workspace/src/a.ts', old_string: 'one', new_string: '1' }),
  ).toMatch(/^Replaced/);
  expect(await call('Read', { file_path: '/workspace/src/a.ts' })).toBe('1\t1');
  expect(await call('Glob', { pattern: '/workspace/src/*.ts' })).toBe('src/a.ts');
  expect(await call('Grep', { pattern: '1', path: '/workspace' })).toBe('src/a.ts');
  expect(await call('Read', { file_path: '/workspace/old' })).toBe('1\tkept');
  expect(await call('Read', { file_path: '/workspace/../etc/passwd' })).toContain('leaves the workspace');
});
