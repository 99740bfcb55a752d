import { appendFileSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { WorkflowService } from '@temporalio/client';
import { expect, it, onTestFinished, vi } from 'vitest';
import { start as startCommand } from '../cli/command.js';
import { folderWith } from '../support/folders.js';
import { agent, latch, setUp } from '../support/harness.js';
import { startProviderServer } from '../support/provider-server.js';
import { tool } from '../support/tools.js';

const ORDERS = 12;

it('does not begin a tool whose task timed out while the worker was frozen', async () => {
  const asked = latch();
  // The model charges again when it is told that a charge's outcome is unknown, having checked that it is not there.
  const server = await startProviderServer(async ({ toolResults }) => {
    await asked.opened;
    return toolResults[0]?.text === 'charged' ? 'Done.' : { calls: [{ tool: 'charge' }] };
  });
  onTestFinished(() => server.close());
  const ledger = join(folderWith({ ledger: '' }), 'ledger');
  const shared = {
    providers: { local: { baseUrl: server.url } },
    defaultModel: 'local/qwen3',
    agents: [agent('researcher', { tools: ['charge'] })],
    limits: { heartbeatTimeoutSeconds: 3 },
  };
  const charge = tool({
    execute: async (_, { delegationId }) => (appendFileSync(ledger, `${delegationId}\n`), 'charged'),
  });
  // This worker's slots fill with model calls, so the oldest polls for the tools that follow are the other's.
  const { start, chat, temporal, where } = await setUp(
    [],
    { ...shared, tools: { charge } },
    { maxConcurrentCalls: ORDERS },
  );
  const ids = await Promise.all(Array.from({ length: ORDERS }, () => start()));
  await expect.poll(() => server.requests.length).toBeGreaterThanOrEqual(ORDERS);

  const config = `
    import { appendFileSync } from 'node:fs';
    const execute = (_, { delegationId }) => (appendFileSync(${JSON.stringify(ledger)}, delegationId + '\\n'), 'charged');
    export default { ...${JSON.stringify(shared)}, tools: { charge: { description: '', capabilities: [], execute } } };`;
  const { child, ended } = startCommand(
    ['worker', '--address', where.address, '--task-queue', where.taskQueue],
    {
      cwd: folderWith({ 'delegate.config.mjs': config }),
    },
  );
  onTestFinished(() => void child.kill('SIGKILL'));
  const activityQueue = { namespace: 'default', taskQueue: { name: where.taskQueue }, taskQueueType: 2 };
  await expect
    .poll(async () =>
      JSON.stringify((await temporal.workflowService.describeTaskQueue(activityQueue)).pollers),
    )
    .toContain(`"${child.pid}@`);

  child.kill('SIGSTOP');
  asked.open();
  const delegations = await chat.wait(ids);
  expect(delegations.map(({ result }) => result)).toEqual(Array(ORDERS).fill('Done.'));
  expect(delegations.some(({ progress }) => progress.tool_errors > 0)).toBe(true);

  // The worker runs the tasks that it holds before it stops.
  child.kill('SIGCONT');
  await chat.wait([await start()]);
  child.kill('SIGTERM');
  await ended;
  const charges = readFileSync(ledger, 'utf8')
    .split('\n')
    .filter((id) => ids.includes(id));
  expect(charges.sort()).toEqual(ids.sort());
});

/** Stops the calling thread, as a freeze would. */
const stall = (ms: number) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

it('does not begin a tool on a confirmation that was given before a freeze', async () => {
  // Each connection makes its service with this. The first confirmation is read 3 s after it has come.
  const create = WorkflowService.create.bind(WorkflowService);
  let confirmations = 0;
  const spy = vi.spyOn(WorkflowService, 'create').mockImplementation((send) =>
    create((method, request, answer) =>
      send(method, request, (...response) => {
        if (method.name === 'RecordActivityTaskHeartbeat' && ++confirmations === 1) stall(3000);
        answer(...response);
      }),
    ),
  );
  onTestFinished(() => spy.mockRestore());
  let charges = 0;
  const { run, model } = await setUp([{ calls: [{ tool: 'charge' }] }, 'Done.'], {
    tools: { charge: tool({ execute: async () => `Charge ${++charges}.` }) },
    agents: [agent('researcher', { tools: ['charge'] })],
    limits: { heartbeatTimeoutSeconds: 1 },
  });

  await run();
  expect(confirmations).toBeGreaterThan(0);
  // If Temporal was slow to time the task out, the call has been tried again, and has its result.
  expect(charges).toBe(model.requests.at(-1)!.toolResults[0].isError ? 0 : 1);
});

it('outlasts a freeze in the middle of workflow code', async () => {
  // A payload converter is the only code of a user's that runs inside a workflow.
  const common = createRequire(import.meta.url).resolve('@temporalio/common');
  const converter = `
    const { defaultPayloadConverter: plain } = require(${JSON.stringify(common)});
    exports.payloadConverter = {
      fromPayload: (payload) => plain.fromPayload(payload),
      toPayload(value) {
        if (value?.tokens_left) (${String(stall)})(5200);
        return plain.toPayload(value);
      },
    };`;
  const payloadConverterPath = join(folderWith({ 'converter.cjs': converter }), 'converter.cjs');
  const { run } = await setUp(() => 'Done.', {}, { dataConverter: { payloadConverterPath } });
  expect(await run()).toMatchObject({ result: 'Done.' });
});
