import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { applyChange } from '../../../src/files/change/apply.js';
import { filesIn, folderWith } from '../../support/folders.js';
import { changeBetween, folderOf, snapshot, type Tree } from './trees.js';

const BEFORE = { 'a-gone/file': 'gone', edited: 'old', 'folder/file': 'f', kept: 'kept', 'src/last': 'old' };
const AFTER = { 'b-new/file': 'new', edited: 'new', folder: 'f', kept: 'kept', 'src/last': 'new' };

async function apply(folder: string, before: Tree = BEFORE, after: Tree = AFTER) {
  const { store, change } = await changeBetween(before, after);
  return applyChange(store, change, folder);
}

it("leaves a person's other edits, finishes a change that is half made, and says what it did", async () => {
  const folder = folderOf({ ...BEFORE, kept: 'mine', edited: 'new', 'a-gone/mine': 'mine' });
  expect(await apply(folder)).toEqual({
    written: ['b-new/file', 'folder', 'src/last'],
    deleted: ['a-gone/file', 'folder/file'],
  });
  expect(filesIn(folder)).toEqual({ ...AFTER, kept: 'mine', 'a-gone/mine': 'mine' });
});

it('keeps permissions, but for an executable bit that the change sets or clears', async () => {
  const folder = folderOf({ kept: '1', set: '1', cleared: '1' });
  for (const [name, mode] of Object.entries({ kept: 0o700, set: 0o640, cleared: 0o750 })) {
    chmodSync(join(folder, name), mode);
  }
  const runnable = { content: '1', executable: true };
  await apply(folder, { kept: '1', set: '1', cleared: runnable }, { kept: '2', set: runnable, cleared: '1' });
  expect(['kept', 'set', 'cleared'].map((name) => statSync(join(folder, name)).mode & 0o777)).toEqual([
    0o700, 0o750, 0o640,
  ]);
});

type Spoil = (at: (path: string) => string, outside: string) => unknown;
const remove = (place: string) => (rmSync(place, { recursive: true }), place);

it.each<[string, Spoil]>([
  ['"edited" has changed since it was shared', (at) => writeFileSync(at('edited'), 'own')],
  ['"a-gone/file" has changed since it was shared', (at) => writeFileSync(at('a-gone/file'), 'mine')],
  ['"edited" is missing', (at) => remove(at('edited'))],
  [
    '"b-new/file" is there already, and differs',
    (at) => (mkdirSync(at('b-new')), writeFileSync(at('b-new/file'), '')),
  ],
  ['"b-new/file" needs "b-new" to be a folder', (at) => writeFileSync(at('b-new'), '')],
  ['"folder" is a folder', (at) => writeFileSync(at('folder/mine'), '')],
  ['"edited" is not a regular file', (at) => execFileSync('mkfifo', [remove(at('edited'))])],
  ['"edited" is a link', (at, outside) => symlinkSync(join(outside, 'last'), remove(at('edited')))],
  ['"src/last" lies behind the link "src"', (at, outside) => symlinkSync(outside, remove(at('src')))],
  [
    '"a-gone/file" lies behind the link "a-gone"',
    (at, outside) => symlinkSync(outside, remove(at('a-gone'))),
  ],
  [
    '"b-new/file" lies behind the link "b-new"',
    (at) => (mkdirSync(at('.git')), symlinkSync('.git', at('b-new'))),
  ],
])('changes nothing when %s', async (fault, spoil) => {
  const [folder, outside] = [folderOf(BEFORE), folderWith({ last: 'old', file: 'gone' })];
  spoil((path) => join(folder, path), outside);
  const spoilt = snapshot(folder);
  await expect(apply(folder)).rejects.toMatchObject({
    code: 'conflict',
    message: expect.stringContaining(fault),
  });
  expect(snapshot(folder)).toEqual(spoilt);
  expect(filesIn(outside)).toEqual({ last: 'old', file: 'gone' });
});

it.each([
  '.git/hooks/pre-commit',
  'sub/.Git/config',
  'git~1/x',
  'sub/.git',
  '../outside',
  '/absolute',
  'a/../../b',
])('writes nothing of a change that holds %j', async (path) => {
  const parent = folderWith({ 'root/file': '' });
  await expect(apply(join(parent, 'root'), {}, { fine: 'x', [path]: 'x' })).rejects.toMatchObject({
    code: 'conflict',
    message: expect.stringContaining(path),
  });
  expect(filesIn(parent)).toEqual({ 'root/file': '' });
});

it('refuses a folder that is in a .git, also by a link', async () => {
  const folder = folderWith({ '.git/HEAD': '' });
  symlinkSync('.git', join(folder, 'alias'));
  await expect(apply(join(folder, 'alias/hooks'), {}, { hook: 'x' })).rejects.toThrow('is in a .git');
  expect(existsSync(join(folder, '.git/hooks'))).toBe(false);
});

it('takes every step back when the last file is edited while the others are fetched', async () => {
  const folder = folderOf(BEFORE);
  const { store, change } = await changeBetween(BEFORE, AFTER);
  const open = (sha256: string) => (writeFileSync(join(folder, 'src/last'), 'mine'), store.open(sha256));
  await expect(applyChange({ ...store, open }, change, folder)).rejects.toThrow('"src/last" changed while');
  expect(snapshot(folder)).toEqual(snapshot(folderOf({ ...BEFORE, 'src/last': 'mine' })));
});

it('changes nothing when a file cannot be fetched', async () => {
  const folder = folderOf(BEFORE);
  const { store, change } = await changeBetween(BEFORE, AFTER);
  const open = () => Promise.reject(new Error('The store is away.'));
  await expect(applyChange({ ...store, open }, change, folder)).rejects.toThrow('The store is away.');
  expect(snapshot(folder)).toEqual(snapshot(folderOf(BEFORE)));
});
