import { randomBytes } from 'node:crypto';
import { expect, it } from 'vitest';
import { MIB } from '../../../src/core/limits/limits.js';
import { toDiff } from '../../../src/files/change/diff.js';
import { toHunks } from '../../../src/files/change/hunks.js';
import { commitAll, git } from '../../support/git.js';
import { changeBetween, folderOf, snapshot, type Tree } from './trees.js';

async function diffOf(before: Tree, after: Tree): Promise<string> {
  const { store, change } = await changeBetween(before, after);
  return toDiff(store, change);
}

const numbered = (count: number, line: (index: number) => unknown) =>
  Array.from({ length: count }, (_, index) => `${line(index)}\n`).join('');

it('is what git itself writes for the same change', async () => {
  const lines = numbered(30, (index) => index);
  const before = { edited: lines, gone: 'bye', mode: 'x\n', same: 's', é: 'a\r\n' };
  const edited = lines.replace('2\n', 'two\n').replace('29\n', '29');
  const after = { edited, empty: '', mode: { content: 'x\n', executable: true }, same: 's', é: 'b\r\n' };
  const repository = commitAll(folderOf(before));
  git(repository, ['--work-tree', folderOf(after), 'add', '--all']);
  expect(await diffOf(before, after)).toBe(git(repository, ['diff', '--cached', '--full-index']));
});

it.each([
  '.git/hooks/pre-commit',
  'sub/.GIT/config',
  '.git',
  'GIT~1/x',
  '.g\u200cit/x',
  '.git ./x',
  'a\\.git\\x',
  '.git::$INDEX_ALLOCATION/x',
])('leaves out %j', async (path) => {
  const diff = await diffOf({}, { [path]: 'x', '.gitignore': 'x', '.github/a.git': 'x' });
  expect(diff.match(/^diff .*/gm)).toEqual([
    'diff --git a/.github/a.git b/.github/a.git',
    'diff --git a/.gitignore b/.gitignore',
  ]);
});

it.each([
  [
    'many lines, all different',
    numbered(150_000, (index) => `a${index}`),
    numbered(150_000, (index) => `b${index}`),
    '@@',
  ],
  ['too many lines to compare', '\n'.repeat(500_001), '\n'.repeat(500_002), 'GIT binary patch'],
  ['too many bytes to compare', 'a'.repeat(16 * MIB + 1), 'b', 'GIT binary patch'],
  ['bytes that do not compress', '', randomBytes(MIB / 4), 'GIT binary patch'],
])('is taken by git for a file of %s', async (_, old, content, form) => {
  const folder = folderOf({ file: old });
  const diff = await diffOf({ file: old }, { file: { content } });
  expect(diff.slice(0, 200)).toContain(form);
  git(folder, ['apply'], diff);
  expect(snapshot(folder)).toEqual(snapshot(folderOf({ file: { content } })));
});

it('replaces the whole text when looking for common lines takes too long', () => {
  const [before, after] = [
    numbered(20_000, (index) => index),
    numbered(20_000, (index) => 19_999 - index).trim(),
  ];
  const hunks = toHunks(before, after, 1);
  expect(hunks.match(/^@@.*/gm)).toEqual(['@@ -1,20000 +1,20000 @@']);
  const folder = folderOf({ file: before });
  git(folder, ['apply'], `--- a/file\n+++ b/file\n${hunks}`);
  expect(snapshot(folder)).toEqual(snapshot(folderOf({ file: after })));
});
