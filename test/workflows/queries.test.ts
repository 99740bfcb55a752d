import { setTimeout } from 'node:timers/promises';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { Worker } from '@temporalio/worker';
import { expect, it, onTestFinished, vi } from 'vitest';
import { STEER_SIGNAL } from '../../src/core/stored/names.js';
import { latch, setUp } from '../support/harness.js';

const workflowBundle = { codePath: new URL('../../dist/workflow-bundle.js', import.meta.url).pathname };
const contains = (payloads: Payload[], text: string) =>
  payloads.some(({ data }) => Buffer.from(data ?? []).includes(text));

it('replays a run in which a query, the end of a local activity and a steer coincide', async () => {
  const [queryArrived, activityEnded] = [latch(), latch()];
  // This codec changes nothing. It makes the first local activity end while the worker handles the query.
  const codec: PayloadCodec = {
    async encode(payloads) {
      if (contains(payloads, '"type":"resolved"')) {
        await queryArrived.opened;
        await handle.signal(STEER_SIGNAL, { text: 'Be brief.' });
        // Nothing reports when the SDK's core has the result. If this is too short, the test still passes.
        void setTimeout(50).then(activityEnded.open);
      }
      return payloads;
    },
    async decode(payloads) {
      if (contains(payloads, 'hold this query')) {
        queryArrived.open();
        await activityEnded.opened;
      }
      return payloads;
    },
  };
  // A codec in the worker's own options would make it compile a bundle, instead of using the prebuilt one.
  const create = Worker.create.bind(Worker);
  const spy = vi
    .spyOn(Worker, 'create')
    .mockImplementation((options) => create({ ...options, dataConverter: { payloadCodecs: [codec] } }));
  onTestFinished(() => spy.mockRestore());
  const { start, startWorker, finished, temporal } = await setUp(() => 'Done.', {}, { worker: false });
  const id = await start();
  const handle = temporal.workflow.getHandle(id);
  // With no worker up, the query waits and is sent with the first workflow task.
  const [answer] = await Promise.all([handle.query('get', 'hold this query'), startWorker()]);

  expect(answer).toMatchObject({ delegation_id: id });
  expect((await finished(id)).status).toBe('completed');
  await Worker.runReplayHistory({ workflowBundle }, await handle.fetchHistory(), id);
});
