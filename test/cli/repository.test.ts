import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { lacksBubblewrap } from '../sandbox/rig.js';
import { folderWith, lastingFolderWith } from '../support/folders.js';
import { commitAll, git } from '../support/git.js';
import { startProviderServer } from '../support/provider-server.js';
import { delegate } from './command.js';

const AGENT = `---
name: test-fixer
description: Use proactively when tests fail. Runs the tests and fixes the code.
tools: Read, Edit, Bash
model: inherit
---

You are a debugging specialist. Run the tests, find the cause, make the smallest fix, and run them again.
`;

const BROKEN = "// \x1b[2J\r\nexports.sum = (a, b) => a - b + require('zero');\r\n";
const FIXED = BROKEN.replace('a - b', 'a + b');
const PROJECT = {
  '.gitignore': 'node_modules/\n*.log\n',
  '.env': 'KEY=secret',
  'debug.log': 'noise',
  'node_modules/zero/index.js': 'module.exports = 0;',
  'old.txt': 'old\n',
  'src/sum.js': BROKEN,
  'sum.test.js':
    "require('node:test')('adds', () => require('node:assert').equal(require('./src/sum').sum(2, 3), 5));",
};

const CALLS = [
  { tool: 'Bash', args: { command: 'node --test' } },
  { tool: 'Read', args: { file_path: '/workspace/src/sum.js' } },
  { tool: 'Edit', args: { file_path: 'src/sum.js', old_string: 'a - b', new_string: 'a + b' } },
  { tool: 'Bash', args: { command: 'rm old.txt && node --test | tee test.log' } },
];

test.skipIf(await lacksBubblewrap())(
  'from init in a git repository, an agent file fixes the failing tests, and diff and apply bring the fix back',
  async () => {
    const provider = await startProviderServer(({ step }) =>
      CALLS[step - 1] ? { calls: [CALLS[step - 1]!] } : 'Fixed.',
    );
    const cwd = commitAll(lastingFolderWith(PROJECT));
    const env = { DELEGATE_MODEL: 'local/coder', DELEGATE_BASE_URL: provider.url };
    const cli = (...args: string[]) => delegate(args, { cwd, env });
    onTestFinished(async () => {
      await cli('dev', '--stop');
      await provider.close();
      rmSync(cwd, { recursive: true });
    });

    expect((await cli('init')).stdout).toContain('The Bash tool runs in the bubblewrap sandbox.');
    writeFileSync(join(cwd, 'agents/test-fixer.md'), AGENT);
    const ran = await cli('run', 'test-fixer', 'Fix the tests.', '--share', '.', '--json');
    expect(ran).toMatchObject({ code: 0, stderr: expect.stringContaining('delegate apply') });
    const { delegation_id: id, ...delegation } = JSON.parse(ran.stdout);
    expect(delegation).toMatchObject({
      outputs: [{ path: 'src/sum.js' }],
      deleted: ['old.txt'],
      first_party: true,
    });
    const results = provider.requests.map(({ toolResults }) => toolResults[0]?.text);
    expect([results[1], results[4]]).toEqual([
      expect.stringMatching(/fail 1/),
      expect.stringMatching(/pass 1/),
    ]);

    const [record, got, diff] = await Promise.all([
      cli('record', id, '--json'),
      cli('get', id),
      cli('diff', id),
    ]);
    expect(JSON.parse(record.stdout).seeded_paths).toEqual([
      '.gitignore',
      'agents/researcher.md',
      'agents/test-fixer.md',
      'old.txt',
      'src/sum.js',
      'sum.test.js',
    ]);
    expect(got.stdout).toMatch(/^deleted +old\.txt$/m);
    const clone = folderWith();
    git(clone, ['clone', '-q', cwd, '.']);
    git(clone, ['apply'], diff.stdout);

    writeFileSync(join(cwd, 'old.txt'), 'mine');
    expect(await cli('apply', id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"old.txt" has changed'),
    });
    git(cwd, ['checkout', 'old.txt']);
    expect(await cli('apply', id)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/wrote +src\/sum.js/),
    });
    for (const folder of [clone, cwd]) {
      expect(git(folder, ['status', '--short', '-uno'])).toBe(' D old.txt\n M src/sum.js\n');
      expect(readFileSync(join(folder, 'src/sum.js'), 'utf8')).toBe(FIXED);
    }
  },
  180_000,
);
