import { Worker } from '@temporalio/worker';
import { expect, it, onTestFinished, vi } from 'vitest';
import type { Delivery } from '../../../src/index.js';
import { latch, setUp } from '../../support/harness.js';

it('polls again after its poller has died, and after a restart that failed', async () => {
  const { delegates, start } = await setUp();
  onTestFinished(() => void vi.restoreAllMocks());
  // The SDK takes a minute to give up on a real fault, so the first poller is stopped and reports one.
  const { run } = Worker.prototype;
  const runs = vi.spyOn(Worker.prototype, 'run').mockImplementationOnce(async function (this: Worker) {
    const running = run.call(this);
    this.shutdown();
    await running;
    vi.spyOn(Worker, 'create').mockRejectedValueOnce(new Error('Not yet.'));
    throw new Error('The poller died.');
  });

  const delivered = latch<Delivery>();
  const subscription = await delegates.onResult('inbox', delivered.open);
  await expect.poll(() => runs.mock.contexts, { timeout: 30_000 }).toHaveLength(2);
  const id = await start({}, { notify: 'inbox' });
  expect((await delivered.opened).delegation.delegation_id).toBe(id);

  await subscription.close();
  expect(runs.mock.contexts.map((worker: any) => worker.getState())).toEqual(['STOPPED', 'STOPPED']);
});
