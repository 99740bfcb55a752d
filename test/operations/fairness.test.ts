import { expect, test } from 'vitest';
import { latch, setUp } from '../support/harness.js';

const FLOOD = 24;
const SLOTS = 2;
const ACTIVITY_QUEUE = 2;

test('a chat that comes after another’s flood is served before most of that flood', async () => {
  const order: string[] = [];
  const allQueued = latch();
  const { chat, delegates, scope, start, temporal, where } = await setUp(
    async ({ task }) => {
      order.push(task.includes('flood') ? 'flood' : 'quiet');
      await allQueued.opened;
      return 'Done.';
    },
    {},
    { maxConcurrentCalls: SLOTS },
  );
  async function queuedCalls() {
    const { stats } = await temporal.workflowService.describeTaskQueue({
      namespace: 'default',
      taskQueue: { name: where.taskQueue },
      taskQueueType: ACTIVITY_QUEUE,
      reportStats: true,
    });
    return Number(stats?.approximateBacklogCount);
  }

  const flood = await Promise.all(Array.from({ length: FLOOD }, () => start({ task: 'flood' })));
  await expect.poll(() => order.length).toBe(SLOTS);
  await expect.poll(queuedCalls).toBeGreaterThanOrEqual(FLOOD - SLOTS);
  const other = delegates.scope({ ...scope, chatId: 'another' });
  const { delegation_id } = await other.delegate({ target_agent_id: 'researcher', task: 'quiet' });
  await expect.poll(queuedCalls).toBeGreaterThan(FLOOD - SLOTS);
  allQueued.open();
  await Promise.all([chat.wait(flood), other.wait([delegation_id])]);

  expect(order).toHaveLength(FLOOD + 1);
  expect(order.indexOf('quiet')).toBeLessThan(FLOOD / 2);
});
