/** What the library does to the process around it, seen from outside a program of its own. */
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { start } from '../cli/command.js';
import { folderWith } from '../support/folders.js';
import { setUp } from '../support/harness.js';
import { IS_FULL_SIZE } from '../support/sized.js';

const require = createRequire(import.meta.url);
const url = (path: string) => JSON.stringify(pathToFileURL(path).href);
const dist = (path: string) => url(join(import.meta.dirname, '../../dist', path));

const WORKER = `
  const { createWorker } = await import(${dist('worker/index.js')});
  const { scriptedModel } = await import(${dist('testing/scripted-model.js')});
  const config = {
    providers: { scripted: scriptedModel(['Done.']) },
    defaultModel: 'scripted/model-1',
    agents: [{ name: 'researcher', description: 'Looks.', instructions: 'Look.' }],
  };`;

/** Resolves when the program has printed `ready`. */
async function program(where: { address: string; taskQueue: string }, code: string, files = {}) {
  const cwd = folderWith({ 'main.mjs': code, ...files });
  const env = {
    TEMPORAL_ADDRESS: where.address,
    DELEGATE_TASK_QUEUE: where.taskQueue,
    DELEGATE_LOG_LEVEL: '',
  };
  const running = start([], { cwd, env, main: join(cwd, 'main.mjs') });
  onTestFinished(() => void running.child.kill('SIGKILL'));
  await expect.poll(() => running.output).toMatchObject({ stdout: expect.stringContaining('ready\n') });
  return { ...running, cwd };
}

test('a host that takes results stays quiet, and dies on Ctrl-C', async () => {
  const { where, run } = await setUp();
  const host = await program(
    where,
    `const { connect } = await import(${dist('index.js')});
    await (await connect()).onResult('inbox', ({ delegation }) => console.log(delegation.status));
    console.log('ready', ...['SIGINT', 'SIGTERM', 'SIGQUIT', 'SIGUSR2'].filter((name) => process.listenerCount(name)));`,
  );
  await run({}, { notify: 'inbox' });
  await expect.poll(() => host.output.stdout).toBe('ready\ncompleted\n');
  host.child.kill('SIGINT');
  expect((await host.ended).stderr).toBe('');
  expect(host.child.signalCode).toBe('SIGINT');
});

test('a program’s worker is quiet, loads no tracing SDK, and stops in order on SIGTERM', async () => {
  const { where, run } = await setUp(undefined, {}, { worker: false });
  const worker = await program(
    where,
    `${WORKER}
    const worker = await createWorker(config);
    console.log('ready');
    await worker.run();
    const { cache } = (await import('node:module')).createRequire(import.meta.url);
    console.log('stopped', ...Object.keys(cache).filter((path) => path.includes('@opentelemetry')));`,
  );
  await run();
  await run({ target_agent_id: 'nobody' });
  worker.child.kill('SIGTERM');
  expect(await worker.ended).toEqual({ code: 0, stdout: 'ready\nstopped\n', stderr: '' });
});

test('a signal still ends a program that has more to do than its worker', async () => {
  const { where } = await setUp(undefined, {}, { worker: false });
  const worker = await program(
    where,
    `${WORKER}
    setInterval(() => undefined, 1000);
    (await createWorker(config)).run().then(() => console.log('stopped'));
    console.log('ready');`,
  );
  worker.child.kill('SIGINT');
  expect((await worker.ended).stdout).toBe('ready\nstopped\n');
  expect(worker.child.signalCode).toBe('SIGINT');
});

test.runIf(IS_FULL_SIZE)('a program’s own runtime gets the logs, for a second worker too', async () => {
  const { where, run } = await setUp(undefined, {}, { worker: false });
  const worker = await program(
    where,
    `${WORKER}
    const { Runtime, DefaultLogger } = (await import(${url(require.resolve('@temporalio/worker'))})).default;
    Runtime.install({ logger: new DefaultLogger('INFO', ({ message, meta }) => console.log(message, meta?.delegation_id)) });
    await (await createWorker(config)).shutdown();
    await createWorker(config);
    console.log('ready');`,
  );
  const { delegation_id } = await run();
  await expect.poll(() => worker.output.stdout).toContain(`Delegation ended ${delegation_id}`);
});

test.runIf(IS_FULL_SIZE)(
  'a warning that comes after the start is logged, and not added to the worker’s',
  async () => {
    const { where } = await setUp(undefined, {}, { worker: false });
    const filesystem = require.resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
    const worker = await program(
      where,
      `${WORKER}
    config.agents[0].tools = ['mcp__late__absent'];
    config.mcpServers = { late: { command: process.execPath, args: ['-r', './gate.cjs', ${JSON.stringify(filesystem)}, '.'] } };
    const worker = await createWorker(config);
    const atStart = worker.warnings.length;
    (await import('node:fs')).writeFileSync('up', '');
    console.log('ready');
    await worker.run();
    console.log(atStart > 0, worker.warnings.length - atStart);`,
      { 'gate.cjs': `if (!require('node:fs').existsSync('up')) process.exit(1);` },
    );
    await expect.poll(() => worker.output.stderr).toMatch(/"level":"warn","message":".*has no tool/);
    worker.child.kill('SIGTERM');
    expect((await worker.ended).stdout).toBe('ready\ntrue 0\n');
  },
);
