import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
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
