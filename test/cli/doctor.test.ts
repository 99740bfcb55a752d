import { randomUUID } from 'node:crypto';
import { expect, inject, onTestFinished, test } from 'vitest';
import { folderWith } from '../support/folders.js';
import { agent, setUp } from '../support/harness.js';
import { serve } from '../support/loopback-server.js';
import { IS_FULL_SIZE } from '../support/sized.js';
import { delegate, occupiedPort, start } from './command.js';

const configured = (config: object, files = {}) =>
  folderWith({
    'delegate.config.json': JSON.stringify({ agents: [agent('researcher')], ...config }),
    ...files,
  });

async function doctor(cwd: string, env: NodeJS.ProcessEnv) {
  const { code, stdout } = await delegate(['doctor', '--json'], {
    cwd,
    env: { TEMPORAL_ADDRESS: inject('temporalAddress'), ...env },
  });
  const { ok, checks } = JSON.parse(stdout);
  const found = checks.map(({ name, status, messages }: any) => [name, `${status}: ${messages.join(' ')}`]);
  return { code, ok, ...Object.fromEntries(found) };
}

const like = (pattern: RegExp) => expect.stringMatching(pattern);

test.runIf(IS_FULL_SIZE)(
  'finds all well without calling the provider, and then notices that the worker was killed',
  async () => {
    const provider = await serve((_, response) => response.end());
    const cwd = configured({
      defaultModel: 'local/test',
      providers: { local: { baseUrl: provider.url } },
      sandbox: { kind: 'just-bash' },
    });
    const env = { TEMPORAL_ADDRESS: inject('temporalAddress'), DELEGATE_TASK_QUEUE: randomUUID() };
    const worker = start(['worker'], { cwd, env });
    onTestFinished(() => void worker.child.kill('SIGKILL'));
    await expect.poll(() => worker.output.stdout).toBe('ready\n');

    const { code, stdout } = await delegate(['doctor'], { cwd, env });
    const names = [
      'configuration',
      'server',
      'attributes',
      'retention',
      'workers',
      'roster',
      'keys',
      'store',
      'sandbox',
    ];
    expect(stdout.trimEnd().split('\n')).toEqual(names.map((name) => like(new RegExp(`^ok +${name} `))));
    expect(code).toBe(0);
    expect(provider.requests).toEqual([]);

    worker.child.kill('SIGKILL');
    await worker.ended;
    expect(await doctor(cwd, env)).toMatchObject({
      code: 1,
      workers: like(/^problem: .*none answers now/),
      roster: like(/^ok/),
    });
  },
);

test('names each problem of a new namespace and a bad folder, with its remedy', async () => {
  const { temporal } = await setUp(undefined, {}, { worker: false });
  const namespace = `bare-${randomUUID()}`;
  await temporal.workflowService.registerNamespace({
    namespace,
    workflowExecutionRetentionPeriod: { seconds: 86_400 as any },
  });
  await expect.poll(() => temporal.workflowService.listWorkflowExecutions({ namespace })).toBeDefined();
  const cwd = configured({ defaultModel: 'anthropic/some', store: 'file/store' }, { file: '' });

  expect(await doctor(cwd, { TEMPORAL_NAMESPACE: namespace })).toEqual({
    code: 1,
    ok: false,
    configuration: like(/^ok/),
    server: like(/^ok/),
    attributes: like(/^problem: [^]*search-attribute create/),
    retention: like(/^warning: .*24 hours.*--retention 90d/),
    workers: like(/^problem: No worker polls.*delegate worker/),
    roster: like(/^problem: No worker has published/),
    keys: like(/^problem: .*Set ANTHROPIC_API_KEY/),
    store: like(/^problem: .*Name a folder that this process may write/),
    sandbox: like(/^ok: No sandbox is configured.*This machine can run `sandbox: /),
  });
});

test('tells a cause once, and skips what rests on it', async () => {
  const dead = await occupiedPort();
  onTestFinished(() => dead.close());
  const skipped = like(/^skipped/);
  expect(await doctor(configured({ stroe: '.' }), { TEMPORAL_ADDRESS: `127.0.0.1:${dead.port}` })).toEqual({
    code: 1,
    ok: false,
    configuration: like(/^problem: .*Did you mean "store"/),
    server: like(/^problem: Cannot reach Temporal.*TEMPORAL_ADDRESS/),
    ...{
      attributes: skipped,
      retention: skipped,
      workers: skipped,
      roster: skipped,
      keys: skipped,
      store: skipped,
      sandbox: skipped,
    },
  });
});
