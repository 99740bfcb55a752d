import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Sandbox } from '../../src/worker/index.js';
import { start as startCommand } from '../cli/command.js';
import { countProcesses, lacksBubblewrap } from '../sandbox/rig.js';
import { filesIn, folderWith } from '../support/folders.js';
import { agent, setUp } from '../support/harness.js';
import { startProviderServer } from '../support/provider-server.js';
import { IS_FULL_SIZE } from '../support/sized.js';

const bash = (command: string, more = {}) => ({ tool: 'Bash', args: { command, ...more } });
const agents = [agent('researcher', { shareIn: { allow: ['**'], ignore: ['*.tmp'] } })];
const sandbox = { kind: 'bubblewrap' } as const;

describe.skipIf(await lacksBubblewrap())('Bash', () => {
  it('runs in order with the file tools, taints nothing, and its changes are the outputs', async () => {
    const calls = [
      bash('node test.js 2>&1 | grep -c ERR_ASSERTION; chmod +x sum.js; exit 1'),
      { tool: 'Edit', args: { file_path: '/workspace/sum.js', old_string: 'a - b', new_string: 'a + b' } },
      bash('test -x sum.js && node test.js >report && rm old && ln -s report link && touch a.tmp', {
        description: 'Test',
      }),
      { tool: 'Read', args: { file_path: '/workspace/report' } },
    ];
    const { run, model, chat } = await setUp([{ calls }, 'Done.'], { agents, sandbox });
    const workspace = folderWith({
      'sum.js': 'module.exports = (a, b) => a - b;',
      'test.js': 'require("assert").equal(require("./sum")(1, 2), 3); console.log("passed")',
      old: '',
    });

    const delegation = await run({ share_in: ['.'] }, { workspace });
    expect(model.requests[1].toolResults.map(({ text }) => text)).toEqual([
      expect.stringMatching(/^Exit code: 1\n[1-9]/),
      expect.stringMatching(/^Replaced/),
      expect.stringMatching(/^Exit code: 0\nLeft out of the workspace: "link" .*\n\(no output\)$/),
      '1\tpassed',
    ]);
    expect(delegation).toMatchObject({ status: 'completed', first_party: true, deleted: ['old'] });
    const out = folderWith();
    await chat.collect(delegation.delegation_id, out);
    expect(filesIn(out)).toEqual({ report: 'passed\n', 'sum.js': 'module.exports = (a, b) => a + b;' });
  });

  it.runIf(IS_FULL_SIZE)('records every change of a command whose list of them fits no payload', async () => {
    // Long paths make the list long with few files: about 2.3 MB.
    const folder = `${'"'.repeat(250)}/${'"'.repeat(250)}`;
    const named = (count: number, mark: string) =>
      Array.from({ length: count }, (_, index) => `${folder}/${mark}${1000 + index}`);
    const workspace = folderWith(Object.fromEntries(named(1000, 'a').map((path) => [path, ''])));
    const calls = [bash('cd */* && rm a* && touch b{1000..2099}'), bash('ls */* | wc -l')];
    const { run, model } = await setUp([{ calls }, 'Done.'], { agents, sandbox });

    const { outputs, deleted } = await run({ share_in: ['.'] }, { workspace });
    expect(model.requests[1].toolResults.map(({ text }) => text)).toEqual([
      'Exit code: 0\n(no output)',
      'Exit code: 0\n1100\n',
    ]);
    expect([outputs.map(({ path }) => path), deleted]).toEqual([named(1100, 'b'), named(1000, 'a')]);
  });

  it('keeps both ends of long output within the bound, and explains a time limit and bad arguments', async () => {
    const calls = [bash('seq 100000'), bash('sleep 50', { timeout: '200' }), bash('echo \0'), bash(' ')];
    const { run, model } = await setUp([{ calls }, 'Done.'], { sandbox, limits: { toolResultBytes: 1000 } });
    await run();
    const [long, ...others] = model.requests[1].toolResults;
    expect(long.text).toMatch(/^Exit code: 0\n1\n2\n.*\[cut: 588895 bytes in all\].*\n100000\n$/s);
    expect(long.text.length).toBeLessThanOrEqual(1000);
    expect(others).toMatchObject(
      ['timed out after 200 ms', 'NUL', 'empty'].map((words) => ({
        isError: true,
        text: expect.stringContaining(words),
      })),
    );
  });

  it.each(['cancel', 'shutdown'])('is killed by a %s, and records nothing', async (how) => {
    const time = `80.${randomInt(1e9)}`;
    const script = [{ calls: [bash(`echo >half; sleep ${time} & sleep ${time}; true`)] }];
    const { start, chat, worker, finished } = await setUp(script, { sandbox });
    const id = await start();
    await expect.poll(() => countProcesses('sleep', time)).toBe(2);
    if (how === 'shutdown') await worker.shutdown();
    else await chat.cancel(id).then(() => finished(id));
    await expect.poll(() => countProcesses('sleep', time)).toBe(0);
    expect(await chat.get(id)).toMatchObject({
      status: how === 'cancel' ? 'cancelled' : 'running',
      outputs: [],
    });
  });

  it.runIf(IS_FULL_SIZE)(
    'appends once when its worker is killed in the middle, and one with another disk takes over',
    async () => {
      const time = `80.${randomInt(1e9)}`;
      const replies = [
        { calls: [bash('echo first >>log')] },
        { calls: [bash('echo second >>log; sleep $PAUSE; true')] },
        'Done.',
      ];
      const server = await startProviderServer(({ step }) => replies[step - 1]);
      onTestFinished(() => server.close());
      const { chat, start, finished, where, store } = await setUp([], {}, { worker: false });
      function startWorker(PAUSE: string) {
        const disk = folderWith();
        const config = {
          providers: { local: { baseUrl: server.url } },
          defaultModel: 'local/qwen3',
          agents,
          store,
          sandbox: { ...sandbox, env: { PAUSE } },
          limits: { heartbeatTimeoutSeconds: 3, retryInitialSeconds: 0.05 },
        };
        const { child, ended } = startCommand(
          ['worker', '--address', where.address, '--task-queue', where.taskQueue],
          {
            cwd: folderWith({ 'delegate.config.json': JSON.stringify(config) }),
            env: { TMPDIR: disk },
          },
        );
        onTestFinished(() => (child.kill('SIGKILL'), ended.then(() => undefined)));
        return { child, disk };
      }

      const first = startWorker(time);
      const id = await start({ share_in: ['log'] }, { workspace: folderWith({ log: 'shared\n' }) });
      await expect.poll(() => countProcesses('sleep', time)).toBe(1);
      const [session] = readdirSync(first.disk).filter((name) => name.startsWith('delegate-sandbox-'));
      expect(readFileSync(join(first.disk, session, 'workspace/log'), 'utf8')).toContain('second');
      first.child.kill('SIGKILL');
      await expect.poll(() => countProcesses('sleep', time)).toBe(0);

      startWorker('0');
      expect(await finished(id)).toMatchObject({
        status: 'completed',
        progress: { tool_calls: 2, tool_errors: 0 },
      });
      const out = folderWith();
      await chat.collect(id, out);
      expect(filesIn(out)).toEqual({ log: 'shared\nfirst\nsecond\n' });
    },
  );
});

it("runs in a user's own Sandbox, which need not hash files, and tells the model when that fails", async () => {
  const files = new Map<string, Buffer>();
  let closed = 0;
  const own: Sandbox = {
    description: 'It only shouts.',
    probe: () => Promise.resolve(),
    open: async () => ({
      write: async (path, content) => {
        for await (const chunk of content) files.set(path, Buffer.from(chunk));
      },
      remove: async (path) => void files.delete(path),
      async run({ command, onOutput }) {
        if (!files.has(command)) throw new Error('the machine is gone');
        files.set(command, Buffer.from(String(files.get(command)).toUpperCase()));
        onOutput(Buffer.from('shouted'));
        return { exitCode: 0 };
      },
      list: async () =>
        [...files].map(([path, { length }]) => ({
          kind: 'file',
          path,
          sizeBytes: length,
          executable: false,
        })),
      async *read(path) {
        yield files.get(path)!;
      },
      close: async () => void closed++,
    }),
  };
  const { run, model } = await setUp([{ calls: [bash('a'), bash('c')] }, 'Done.'], { agents, sandbox: own });
  const { outputs } = await run({ share_in: ['.'] }, { workspace: folderWith({ a: 'one', b: 'two' }) });
  expect(outputs.map(({ path }) => path)).toEqual(['a']);
  expect(model.requests[1].toolResults).toMatchObject([
    { text: 'Exit code: 0\nshouted' },
    { isError: true, text: expect.stringContaining('the machine is gone') },
  ]);
  expect(closed).toBe(1);
});
