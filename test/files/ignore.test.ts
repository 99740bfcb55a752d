import { spawnSync } from 'node:child_process';
import { posix } from 'node:path';
import { expect, test } from 'vitest';
import { IgnoreRules } from '../../src/files/ignore.js';
import { folderWith } from '../support/folders.js';

test.each([
  [['node_modules'], 'packages/a/node_modules/x/index.js', true],
  [['*.{log,tmp}'], 'deep/down/.hidden.log', true],
  [['dist/**'], 'dist/a/b.js', true],
  [['dist/**'], 'src/dist/b.js', false],
  [['/dist'], 'dist/b.js', true],
  [['./dist'], 'src/dist/b.js', false],
  [['build/'], 'src/build/out.js', true],
  [['build/'], 'build', false],
  [['build'], 'BUILD', false],
  [['dist/**', '!dist/keep.js'], 'dist/keep.js', false],
  [['!keep.js'], 'other.js', false],
  [['caf\u00e9'], 'cafe\u0301/menu', true],
  [[], '.git/config', false],
])('the globs %j and the path %j: ignored is %s', (globs, path, ignored) => {
  expect(new IgnoreRules({ globs }).ignoredBy(path)).toBe(ignored ? 'shareIn.ignore' : undefined);
});

test('names what ignores a path', () => {
  const rules = new IgnoreRules({ git: true });
  rules.addGitignore('sub', '*.log');
  expect(rules.ignoredBy('sub/a/b.log')).toBe('sub/.gitignore');
  expect(rules.ignoredBy('vendor/.git/HEAD')).toBe('.git');
  expect(rules.ignoredBy('b.log')).toBeUndefined();
});

test('nested .gitignore files, with a BOM and CRLF, ignore what git ignores', () => {
  const gitignores = {
    '.gitignore': '\uFEFF*.log\r\n/top\r\nbuild/\r\n!keep.log\r\n# note\r\nout/*\r\n!out/kept\r\n',
    'a/.gitignore': '!build/\n!b.log\nlocal\n',
    'build/.gitignore': '!inside\n',
  };
  const paths = [
    ...['x.log', 'X.LOG', 'keep.log', 'top', 'a/top', 'build/inside', 'c/build', 'out/kept', 'out/lost'],
    ...['a/b.log', 'a/c.log', 'a/build/x.js', 'a/build/x.log', 'a/d/local/x', 'local', '...', '# note'],
  ];
  const cwd = folderWith({ ...gitignores, ...Object.fromEntries(paths.map((path) => [path, ''])) });
  const git = (...args: string[]) => spawnSync('git', args, { cwd, env: { PATH: process.env.PATH } });
  git('init');
  const byGit = git('check-ignore', ...paths).stdout.toString();

  const rules = new IgnoreRules({});
  for (const [path, text] of Object.entries(gitignores)) rules.addGitignore(posix.parse(path).dir, text);
  expect(paths.filter((path) => rules.ignoredBy(path))).toEqual(byGit.trim().split('\n'));
});
