import { spawnSync } from 'node:child_process';
import { chmodSync, mkdirSync, realpathSync, utimesSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { removeAbandonedFolders } from '../../src/sandbox/local/session-folder.js';
import { detectSandbox } from '../../src/sandbox/open-sandbox.js';
import { CommandOutput } from '../../src/sandbox/output.js';
import { folderWith } from '../support/folders.js';
import { lacksBubblewrap, shellWith } from './rig.js';
import { IS_FULL_SIZE } from '../support/sized.js';

test('output is redacted before it is cut', () => {
  const output = new CommandOutput(200);
  for (const text of ['x'.repeat(32), 'hunter2', 'y'.repeat(1000)]) output.add(Buffer.from(text));
  expect(output.text(100, (text) => text.replace('hunter2', '*******'))).toMatch(/^x{32}\*+\n\[cut: 1039 /);
});

test.runIf(process.platform === 'linux')(
  'where namespaces are refused, the probe says what to do',
  async () => {
    const BWRAP_PATH = join(
      folderWith({ bwrap: '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1' }),
      'bwrap',
    );
    chmodSync(BWRAP_PATH, 0o755);
    expect(await detectSandbox({ env: { BWRAP_PATH } })).toEqual({
      kind: 'just-bash',
      problems: [expect.stringMatching(/No permissions.*Docker.*Ubuntu 24\.04.*just-bash/s)],
    });
  },
);

test("just-bash refuses a mount that holds the worker's own files, even ones that are not there yet", async () => {
  const project = realpathSync(folderWith({ 'data/a': '' }));
  const mounting = (source: string) =>
    shellWith({ kind: 'just-bash', mounts: { m: source }, hidden: [join(project, '.delegate/store')] });
  await expect(mounting(project)).rejects.toThrow(/cannot hide .*store, which the mount/);
  const { run } = await (await mounting(join(project, 'data'))).workspace();
  expect((await run('ls m')).text).toBe('a\n');
});

describe.skipIf(await lacksBubblewrap())('a shell', () => {
  test('keeps a bounded number of folders, and none after closing', async () => {
    const { workspace, sessions, shell } = await shellWith();
    for (let id = 0; id < 18; id++) await (await workspace({}, `${id}`)).run('true');
    await expect.poll(sessions).toHaveLength(16);
    await shell.close();
    expect(sessions()).toEqual([]);
  });

  test('shows no scratch file to a later run with the same ID', async () => {
    const { run } = await (await shellWith()).workspace();
    await run('echo erased > /tmp/note');
    expect((await run('ls /tmp')).text).toBe('note\n');
    expect((await run('ls /tmp', { runId: 'second' })).text).toBe('');
  });

  test("removes a dead worker's folders and very old ones, and keeps those in use", async () => {
    const { workspace, sessions, cache } = await shellWith();
    await (await workspace()).run('true');
    const [live] = sessions() as [string];
    const named = (name: string) => join(cache, name);
    const [elsewhere, old] = [named('delegate-sandbox-other-1-a'), named('delegate-sandbox-other-1-b')];
    const dead = named(basename(live).replace(`-${process.pid}-`, `-${spawnSync('true').pid}-`));
    for (const folder of [elsewhere, old, dead]) mkdirSync(folder);
    utimesSync(old, 0, 0);
    await removeAbandonedFolders();
    expect(sessions().sort()).toEqual([live, elsewhere].sort());
  });

  test.runIf(IS_FULL_SIZE)('a command is killed once it has printed 1 GiB', async () => {
    const { run } = await (await shellWith()).workspace();
    const { exceeded, text } = await run('echo first; head -c 1030M /dev/zero; sleep 50');
    expect([exceeded, text.slice(0, 6)]).toEqual(['output', 'first\n']);
  });

  test('a .gitignore that takes exponential time to match ends in an error', async () => {
    const { run } = await (await shellWith()).workspace({ '.gitignore': `${'**/a/'.repeat(10)}b` });
    const deep = 'a/'.repeat(40);
    await expect(run(`mkdir -p ${deep}; touch ${deep}c`)).rejects.toThrow(/take too long to match/);
  });
});
