import { execFileSync } from 'node:child_process';
import { appendFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import type { Ceiling } from '../../src/core/agent.js';
import type { Seed } from '../../src/core/stored/workspace.js';
import { openCeiling } from '../../src/files/ceiling.js';
import { shareFiles } from '../../src/files/share.js';
import { checkSeed, shareFromWorkspace } from '../../src/files/workspace.js';
import { folderWith, newStore, seedOf } from '../support/folders.js';
import { commitAll, git } from '../support/git.js';

const CEILING: Ceiling = { ...openCeiling(), gitignore: true, ignore: ['*.pem'] };

const FILES = {
  '.gitignore': '\uFEFF*.log\r\n/build/\r\nnode_modules/\r\n.env\r\n!wanted.tmp\r\n',
  '.env': 'secret',
  'a.log': '',
  'build/out.js': '',
  'node_modules/x/.gitignore': '!*',
  'node_modules/x/index.js': '',
  'src/.gitignore': '!keep.log\ngenerated',
  'src/build/tool.js': '',
  'src/generated/types.ts': '',
  'src/keep.log': '',
  'src/other.log': '',
  'wanted.tmp': '',
};
const KEPT = ['.gitignore', 'src/.gitignore', 'src/build/tool.js', 'src/keep.log', 'wanted.tmp'];

const pathsOrError = (result: Seed | { error: string }) => ('error' in result ? result.error : result.paths);

async function share(root: string, paths: string[], ceiling = CEILING) {
  return pathsOrError(await shareFiles({ root, paths, ceiling, store: newStore() }));
}

function repository(): string {
  const root = commitAll(folderWith(FILES));
  appendFileSync(join(root, '.git/info/exclude'), '*.tmp\n');
  writeFileSync(join(root, 'mine.tmp'), '');
  return root;
}

describe('a host', () => {
  it('shares what git does not ignore', async () => {
    const root = repository();
    expect(git(root, ['ls-files', '-co', '--exclude-standard']).trim().split('\n')).toEqual(KEPT);
    expect(await share(root, ['.'])).toEqual(KEPT);
  });

  it('applies the rules of the folders above, whether it shares a subfolder or works in one', async () => {
    const root = repository();
    expect(await share(root, ['src'])).toEqual(KEPT.slice(1, 4));
    expect(await share(join(root, 'src'), ['.'])).toEqual(['.gitignore', 'build/tool.js', 'keep.log']);
    expect(await share(join(root, 'build'), ['.'])).toEqual(['out.js']);
  });

  it("skips a worktree's .git file, and follows it to the repository's excludes", async () => {
    const worktree = join(folderWith(), 'tree');
    git(repository(), ['worktree', 'add', '-q', worktree]);
    writeFileSync(join(worktree, 'mine.tmp'), '');
    expect(await share(worktree, ['.'])).toEqual(KEPT);
  });

  it('treats a tracked file that matches .gitignore as ignored', async () => {
    const root = repository();
    git(root, ['add', '--force', '.env']);
    expect(await share(root, ['.'])).toEqual(KEPT);
  });

  it('does not walk into an ignored folder, whose content could refuse the share', async () => {
    const root = folderWith({ a: '', 'vendor/b': '', 'vendor/c': '', 'key.pem': '' });
    execFileSync('mkfifo', [join(root, 'vendor/fifo')]);
    const ceiling = { ...openCeiling(), max_files: 1, ignore: ['vendor', '*.pem'] };
    expect(await share(root, ['.'], ceiling)).toEqual(['a']);
  });

  it('copies a link to a shared file, and skips every other link and special file', async () => {
    const root = repository();
    const outside = folderWith({ key: '' });
    const links = {
      fine: 'wanted.tmp',
      env: '.env',
      config: '.git/config',
      deps: 'node_modules',
      outside,
      nowhere: 'x',
      loop: '.',
    };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name));
    execFileSync('mkfifo', [join(root, 'fifo')]);
    expect(await share(root, ['.'])).toEqual([...KEPT, 'fine'].sort());
    expect(await share(root, ['env'])).toContain('"env" is ignored by .gitignore');
    expect(await share(root, ['outside'])).toContain('leaves the workspace by a link');
  });

  it('ignores nothing unless the ceiling says so', async () => {
    expect(await share(folderWith(FILES), ['.'], openCeiling())).toEqual(Object.keys(FILES).sort());
  });
});

const ALL = { ...FILES, '.git/config': '', 'src/sub/.git': 'gitdir: elsewhere', 'key.pem': '' };

async function stored(
  check: (store: ReturnType<typeof newStore>, seed: Seed) => Promise<Seed | { error: string }>,
) {
  const store = newStore();
  return pathsOrError(await check(store, await seedOf(store, ALL)));
}

describe.each([
  ['a host', (paths: string[]) => share(folderWith(ALL), paths)],
  [
    'a worker, for a host that ignored nothing,',
    (paths: string[]) => stored((store, seed) => checkSeed(store, seed, paths, CEILING)),
  ],
  [
    'a parent',
    (paths: string[]) => stored((store, seed) => shareFromWorkspace(store, seed.workspace, paths, CEILING)),
  ],
])('%s', (_, shared) => {
  it('skips ignored files in a folder', async () => {
    expect(await shared(['.'])).toEqual(KEPT);
  });

  it.each([
    ['.env', '.gitignore'],
    ['build', '.gitignore'],
    ['node_modules/x/index.js', '.gitignore'],
    ['src/generated', 'src/.gitignore'],
    ['.git/config', 'shareIn.gitignore'],
    ['key.pem', 'shareIn.ignore'],
  ])('refuses %s by name', async (path, rule) => {
    expect(await shared(['.', path])).toContain(`"${path}" is ignored by ${rule}`);
  });
});
