import { chmodSync, readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { KIB, MIB } from '../../src/core/limits/limits.js';
import { folderWith } from '../support/folders.js';
import { lacksBubblewrap, shellWith } from './rig.js';

const skipped = { bubblewrap: await lacksBubblewrap(), 'just-bash': false };

for (const kind of ['bubblewrap', 'just-bash'] as const) {
  describe.skipIf(skipped[kind])(kind, () => {
    test('runs in /workspace with the configured variables, and gives the output and the exit code', async () => {
      const { run } = await (
        await shellWith({ kind, env: { CI: 'yes' } })
      ).workspace({ 'é/a b.txt': 'grüß\n' });
      expect(
        await run('pwd; cat "é/a b.txt"; echo $CI; echo bad >/dev/stderr; echo x >/dev/null; exit 3'),
      ).toMatchObject({
        text: '/workspace\ngrüß\nyes\nbad\n',
        exitCode: 3,
        exceeded: undefined,
        written: [],
      });
    });

    test('records new, changed and deleted files and the executable bit, and nothing that was only touched', async () => {
      const files = {
        same: '1',
        edited: 'old',
        gone: '',
        'run.sh': 'echo ran',
        'was/folder': '',
        binary: Buffer.from([0, 255, 13]),
      };
      const { run, text, manifest } = await (await shellWith({ kind })).workspace(files);
      const result = await run(
        'touch same; printf new >edited; rm -r gone was; echo 1 >was; chmod +x run.sh; mkdir a; cp binary a/copy',
      );
      expect(result).toMatchObject({
        written: ['a/copy', 'edited', 'run.sh', 'was'],
        deleted: ['gone', 'was/folder'],
      });
      expect(await text('edited')).toBe('new');
      expect(manifest.get('a/copy')?.sha256).toBe(manifest.get('binary')?.sha256);
      expect(manifest.get('run.sh')).toMatchObject({ executable: true, written: true });
    });

    test('brings a kept folder back to the manifest, so a command that runs again has its effect once', async () => {
      const { attempt, run, put, text, manifest } = await (
        await shellWith({ kind })
      ).workspace({ log: '', gone: '', kept: 'k' });
      await attempt('echo line >>log; echo x >extra; rm kept');
      manifest.delete('gone');
      await put('extra/inner', 'i');
      expect((await run('echo line >>log; find . -type f | sort')).text).toBe(
        './extra/inner\n./kept\n./log\n',
      );
      expect(await text('log')).toBe('line\n');
    });

    test('keeps scratch files between commands without recording them, but tracks what the manifest has', async () => {
      const { run } = await (await shellWith({ kind })).workspace({ 'dist/tracked': '' });
      const command =
        'echo dist >.gitignore; mkdir .git; for f in dist/tracked dist/new a.log .git/HEAD /tmp/t; do echo 1 >$f; done';
      expect((await run(command, { ignore: ['*.log'] })).written).toEqual(['.gitignore', 'dist/tracked']);
      expect(await run('cat dist/new a.log /tmp/t', { ignore: ['*.log'] })).toMatchObject({
        text: '1\n1\n1\n',
        written: [],
      });
    });

    test('leaves out what is past the limits, and undoes it before the next command', async () => {
      const { run } = await (await shellWith({ kind })).workspace({ big: 'old\n' });
      const limits = { maxFiles: 2, maxBytes: 10 };
      const result = await run('seq 20 >big; for f in a b c; do echo >$f; done', { limits });
      expect(result.written).toEqual(['a', 'b']);
      expect(result.leftOut).toEqual(['big', 'c'].map((path) => ({ path, why: 'limits' })));
      expect((await run('cat big; ls', { limits })).text).toBe('old\na\nb\nbig\n');
    });

    test('shows a mount read-only, and records none of it', async () => {
      const source = folderWith({ 'lib.js': 'shared\n' });
      chmodSync(source, 0o777);
      const { run } = await (await shellWith({ kind, mounts: { 'app/node_modules': source } })).workspace();
      expect(await run('cat app/node_modules/lib.js')).toMatchObject({ text: 'shared\n', written: [] });
      expect(await run('echo x >app/node_modules/new')).toMatchObject({
        text: expect.stringMatching(/read-only/i),
        written: [],
      });
      expect(readdirSync(source)).toEqual(['lib.js']);
    });

    test('stops a command at its time limit, and drops the folder of one that is cancelled', async () => {
      const { workspace, sessions } = await shellWith({ kind });
      const { run } = await workspace();
      expect((await run('sleep 50', { timeoutMs: 300 })).exceeded).toBe('time');

      const cancel = new AbortController();
      const running = run('echo >started; sleep 50', { signal: cancel.signal });
      await expect.poll(() => readdirSync(`${sessions()[0]}/workspace`)).toEqual(['started']);
      cancel.abort(new Error('cancelled'));
      await expect(running).rejects.toThrow('cancelled');
      await expect.poll(sessions).toEqual([]);
    });

    test('records nothing of a command that fills its disk, counting /tmp too', async () => {
      const { run } = await (
        await shellWith({ kind, diskBytes: MIB })
      ).workspace({ block: Buffer.alloc(300 * KIB, 'a') });
      const result = await run('cp block 1; cp block 2; cp block /tmp/3; cp block /tmp/4');
      expect(result).toMatchObject({ exceeded: 'disk', written: [] });
      expect(await run('ls . /tmp | grep -c "[1-4]"')).toMatchObject({ text: '0\n', exceeded: undefined });
    });
  });
}

test('just-bash refuses a string that is too large for its memory, and shows nothing of the worker', async () => {
  const secret = folderWith({ key: 'hunter2' });
  const { run } = await (await shellWith({ kind: 'just-bash', memoryBytes: 128 * MIB })).workspace();
  const hog = await run('s=0123456789; for i in $(seq 21); do s=$s$s; done; echo survived');
  expect(hog.text).toMatch(/limit/);
  expect(hog.text).not.toContain('survived');
  expect((await run(`env; cat ${secret}/key; ln -s ${secret}/key link; cat link`)).text).not.toMatch(
    /hunter2|VITEST/,
  );
});

test('just-bash is stopped when many strings together fill its heap', async () => {
  const { run } = await (
    await shellWith({ kind: 'just-bash', memoryBytes: 48 * MIB })
  ).workspace({ text: 'a'.repeat(2 * MIB) });
  expect((await run('for i in {1..40}; do read v$i <text; done')).exceeded).toBe('memory');
});
