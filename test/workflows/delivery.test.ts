import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect, type Delivery } from '../../src/index.js';
import { forever, latch, setUp } from '../support/harness.js';

const NOTIFY = { notify: 'chat-host', metadata: { thread: 'T-9' } };

describe('delivery', () => {
  it('reaches a host that was down at the end, for every kind of ending', async () => {
    const { delegates, scope, model, temporal } = await setUp(({ task }) =>
      task === 'held' ? forever() : 'Done.',
    );
    const origin = { ...scope, sessionId: 'session-1' };
    const chat = delegates.scope(origin);
    const start = async (task: string) =>
      (await chat.delegate({ target_agent_id: 'researcher', task }, NOTIFY)).delegation_id;
    const ids = [await start('quick'), await start(' '), await start('held'), await start('held')];
    await expect.poll(() => model.requests.length).toBe(3);
    await chat.cancel(ids[2]);
    await temporal.workflow.getHandle(ids[3]).terminate();
    expect((await chat.wait(ids)).map(({ delivery }) => delivery)).toEqual(Array(4).fill('pending'));

    const received = new Map<string, Delivery>();
    await delegates.onResult('chat-host', (delivery) =>
      received.set(delivery.delegation.delegation_id, delivery),
    );
    await expect
      .poll(async () => (await chat.wait(ids)).map(({ delivery }) => delivery))
      .toEqual(Array(4).fill('delivered'));
    for (const [index, error_code] of [null, 'malformed_call', 'cancelled', 'terminated'].entries()) {
      expect(received.get(ids[index])).toEqual({
        delivery_id: expect.stringContaining(ids[index]),
        scope: origin,
        metadata: NOTIFY.metadata,
        seen: false,
        delegation: expect.objectContaining({ error_code }),
        record: await chat.record(ids[index]),
      });
    }
  });

  it('calls a handler that threw again, with the same delivery_id', async () => {
    const { delegates, chat, run } = await setUp();
    const seen: string[] = [];
    await delegates.onResult('chat-host', ({ delivery_id }) => {
      if (seen.push(delivery_id) === 1) throw ApplicationFailure.nonRetryable('Down \ud83d');
    });
    const { delegation_id: id } = await run({}, NOTIFY);
    await expect.poll(() => chat.get(id)).toMatchObject({ status: 'completed', delivery: 'delivered' });
    expect(seen).toEqual([seen[0], seen[0]]);
  });

  it('delivers the new ending of a run that was reset, under a new delivery_id', async () => {
    const answers = ['First.', 'Second.'];
    const { delegates, chat, run, temporal, model } = await setUp(() => answers.shift() ?? forever());
    const seen: Delivery[] = [];
    await delegates.onResult('chat-host', (delivery) => seen.push(delivery));
    const { delegation_id: workflowId } = await run({}, NOTIFY);
    const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
    const firstCall = events!.find((event) => event.activityTaskScheduledEventAttributes)!;
    const reset = () =>
      temporal.workflowService.resetWorkflowExecution({
        namespace: 'default',
        workflowExecution: { workflowId },
        workflowTaskFinishEventId:
          firstCall.activityTaskScheduledEventAttributes!.workflowTaskCompletedEventId,
        requestId: randomUUID(),
      });

    await expect.poll(() => chat.get(workflowId)).toMatchObject({ delivery: 'delivered' });
    await reset();
    await expect.poll(() => chat.get(workflowId)).toMatchObject({ result: 'Second.', delivery: 'delivered' });
    expect(seen.map(({ delegation }) => delegation.result)).toEqual(['First.', 'Second.']);
    expect(seen[1].delivery_id).not.toBe(seen[0].delivery_id);

    // A terminated run runs no more code, so it cannot start another delivery. It says so.
    await reset();
    await expect.poll(() => model.requests.length).toBe(3);
    await temporal.workflow.getHandle(workflowId).terminate();
    expect(await chat.get(workflowId)).toMatchObject({ error_code: 'terminated', delivery: 'undelivered' });
  });

  it('goes to one of three replicas, and to none under another name', async () => {
    const { chat, start, where } = await setUp();
    const handled: string[] = [];
    for (const name of ['chat-host', 'chat-host', 'chat-host', 'billing']) {
      const replica = await connect(where);
      onTestFinished(() => replica.close());
      await replica.onResult(name, ({ delegation }) => handled.push(`${name} ${delegation.delegation_id}`));
    }
    const ids = await Promise.all(Array.from({ length: 9 }, () => start({}, NOTIFY)));
    await expect
      .poll(async () => (await chat.wait(ids)).every(({ delivery }) => delivery === 'delivered'))
      .toBe(true);
    expect(handled.sort()).toEqual(ids.map((id) => `chat-host ${id}`).sort());
  });

  it('works on a host’s own client, and does not poll in the clear beside one that uses TLS', async () => {
    const { start, temporal, where } = await setUp();
    const delivered = latch<Delivery>();
    const host = await connect({ client: temporal, taskQueue: where.taskQueue });
    onTestFinished(() => host.close());
    await host.onResult('chat-host', delivered.open);
    expect(await start({}, NOTIFY)).toBe((await delivered.opened).delegation.delegation_id);

    const secure = await connect({
      client: new Client({ connection: Connection.lazy({ address: where.address, tls: true }) }),
    });
    await expect(secure.onResult('chat-host', () => undefined)).rejects.toMatchObject({
      code: 'not_configured',
    });
  });

  it('lets a running handler end on close', async () => {
    const { chat, start, where } = await setUp();
    const [entered, release] = [latch(), latch()];
    const order: string[] = [];
    const host = await connect(where);
    await host.onResult('chat-host', async () => {
      entered.open();
      await release.opened;
      order.push('handled');
    });
    const id = await start({}, NOTIFY);
    await entered.opened;
    const closed = host.close().then(() => order.push('closed'));
    expect((await chat.get(id)).delivery).toBe('pending');
    release.open();
    await closed;
    expect(order).toEqual(['handled', 'closed']);
    expect((await chat.wait([id]))[0].status).toBe('completed');
    await expect.poll(async () => (await chat.get(id)).delivery).toBe('delivered');
  });

  it('reads undelivered when its time is up or no worker ever began, and null when not asked for', async () => {
    const config = { limits: { deliverySeconds: 1 } };
    const { chat, start, run, startWorker, temporal } = await setUp(['Done.'], config, { worker: false });
    const untouched = await start({}, NOTIFY);
    await temporal.workflow.getHandle(untouched).terminate();
    expect((await chat.get(untouched)).delivery).toBe('undelivered');

    await startWorker();
    const id = await start({}, NOTIFY);
    await expect.poll(() => chat.get(id)).toMatchObject({ status: 'completed', delivery: 'undelivered' });
    expect((await run()).delivery).toBeNull();
  });
});
