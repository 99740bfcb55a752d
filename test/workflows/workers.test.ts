import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { agent, forever, latch, setUp } from '../support/harness.js';
import { IS_FULL_SIZE } from '../support/sized.js';
import { tool } from '../support/tools.js';

const using = (tools: object, more = {}): any => ({
  tools,
  agents: [agent('researcher', { tools: Object.keys(tools), ...more })],
});

describe('when a worker stops', () => {
  it('hands a model call on, with the agent as it was, and never takes that for a cancel', async () => {
    let deployed = false;
    const { start, finished, worker, startWorker, model, chat } = await setUp(
      ({ step }) => (step === 1 ? { calls: [{ tool: 'old' }] } : deployed ? 'Done.' : forever()),
      using({ old: tool() }),
    );
    const id = await start();
    await expect.poll(() => model.requests.length).toBe(2);
    await worker.shutdown();
    deployed = true;
    await startWorker(using({ fresh: tool() }, { instructions: 'Rewritten.', model: 'scripted/model-2' }));

    expect(await finished(id)).toMatchObject({ status: 'completed', cancel_requested: false });
    const [, interrupted, repeated] = model.requests.map(({ signal, ...request }) => request);
    expect(repeated).toEqual(interrupted);
    expect(model.requests).toHaveLength(3);
    expect((await chat.events(id)).at(-2)).toMatchObject({ step: 2, attempts: 2, model: 'model-1' });
  });

  it.runIf(IS_FULL_SIZE)(
    'leaves a long run with many calls to a worker that replays it in time',
    { timeout: 300_000 },
    async () => {
      const usage = { input_tokens: 1, output_tokens: 1 };
      const reads = (step: number) =>
        Array.from({ length: 32 }, (_, n) => ({ tool: 'Read', args: { file_path: `${step}.${n}` } }));
      // Only the full size would time out on a slow replay. `totals.test.ts` counts the work of each step.
      const steps = 420;
      let restarted = false;
      let step = 0;
      const { start, finished, worker, startWorker, model } = await setUp(
        ({ tools }) => {
          model.requests.length = 0;
          if (tools.length === 0) return { text: 'A summary.', usage };
          step++;
          return step < steps
            ? { calls: reads(step), usage }
            : restarted
              ? { text: 'Done.', usage }
              : forever();
        },
        // The window only keeps the requests small, and so the test quick.
        {
          agents: [agent('researcher', { maxTurns: 500 })],
          modelInfo: { 'scripted/model-1': { contextWindow: 60_000 } },
        },
      );
      const id = await start();
      await expect.poll(() => step, { timeout: 280_000 }).toBe(steps);
      await worker.shutdown();
      restarted = true;
      await startWorker();

      expect(await finished(id)).toMatchObject({
        result: 'Done.',
        progress: { tool_calls: 32 * (steps - 1) },
      });
    },
  );

  it('lets a call in flight end within the grace time', async () => {
    const reply = latch<string>();
    const { start, finished, worker, startWorker, model } = await setUp(() => reply.opened, {
      limits: { shutdownGraceSeconds: 60 },
    });
    const id = await start();
    await expect.poll(() => model.requests.length).toBe(1);
    const stopped = worker.shutdown();
    reply.open('In time.');
    await stopped;
    await startWorker();
    expect((await finished(id)).result).toBe('In time.');
    expect(model.requests).toHaveLength(1);
  });

  it('repeats an idempotent tool under the same key, and any other not at all', async () => {
    const keys = { safe: [] as string[], unsafe: [] as string[] };
    const once = (name: string, idempotent: boolean) =>
      tool({
        idempotent,
        execute: async (_, { idempotencyKey }) => (keys[name].push(idempotencyKey) > 1 ? 'ok' : forever()),
      });
    const { start, finished, worker, startWorker, model } = await setUp(
      [{ calls: [{ tool: 'safe' }, { tool: 'unsafe' }] }, 'Done.'],
      using({ safe: once('safe', true), unsafe: once('unsafe', false) }),
    );
    const id = await start();
    await expect.poll(() => keys.safe.length + keys.unsafe.length).toBe(2);
    await worker.shutdown();
    await startWorker();

    expect((await finished(id)).status).toBe('completed');
    expect(keys).toEqual({ safe: [keys.safe[0], keys.safe[0]], unsafe: [expect.any(String)] });
    expect(model.requests[1].toolResults).toMatchObject([
      { text: 'ok' },
      { isError: true, text: expect.stringContaining('outcome is unknown') },
    ]);
  });

  it('does not run a tool that a deploy has made stricter, or whose grant has expired since the decision', async () => {
    const ran: string[] = [];
    const logging = (name: string, more = {}) =>
      tool({ ...more, execute: async () => String(ran.push(name)) });
    const mail = logging('mail', { requiresApproval: true });
    const reply = latch<object>();
    const { start, finished, worker, startWorker, model, chat } = await setUp(
      ({ step }) => (step === 1 ? reply.opened : 'Done.'),
      { ...using({ post: logging('post', { taints: true }), mail }), limits: { shutdownGraceSeconds: 60 } },
    );
    const expiry = Date.now() + 6000;
    const grant = {
      tool: 'mail',
      covered: ['approval' as const],
      grant_ref: 'g',
      expires_at: new Date(expiry).toISOString(),
    };
    const id = await start({}, { grants: [grant] });
    await expect.poll(() => model.requests.length).toBe(1);
    const stopped = worker.shutdown();
    reply.open({ calls: [{ tool: 'post' }, { tool: 'mail' }] });
    await stopped;
    await expect.poll(() => Date.now() > expiry).toBe(true);
    await startWorker(using({ post: logging('post', { capabilities: ['mutate-external'] }), mail }));

    expect((await finished(id)).status).toBe('completed');
    expect(ran).toEqual([]);
    expect(await chat.record(id)).toMatchObject({
      first_party: true,
      grant_replays: [],
      unattended_denials: [
        {
          tool: 'post',
          missing_capabilities: ['mutate-external'],
          reason: expect.stringContaining('more strictly'),
        },
        { tool: 'mail', missing_capabilities: ['approval'] },
      ],
    });
  });
});

describe('a request of a later format', () => {
  it('is listed, and left for a newer worker', async () => {
    const { start, temporal, startWorker, chat, where } = await setUp([], {}, { worker: false });
    const model = temporal.workflow.getHandle(await start());
    const { memo, typedSearchAttributes } = await model.describe();
    const later = await temporal.workflow.start('delegation', {
      workflowId: randomUUID(),
      taskQueue: where.taskQueue,
      args: [{ format: 999 }],
      memo: { delegate: { ...(memo!.delegate as object), format: 999 } },
      typedSearchAttributes: typedSearchAttributes
        .getAll()
        .filter(({ key }) => key.name.startsWith('Delegate')),
    });
    onTestFinished(async () => void (await later.terminate()));
    await startWorker();

    const failedTask = async () =>
      (await later.fetchHistory()).events!.some((event) => event.workflowTaskFailedEventAttributes);
    await expect.poll(failedTask).toBe(true);
    await expect
      .poll(async () => (await chat.list()).delegations)
      .toContainEqual(expect.objectContaining({ delegation_id: later.workflowId, status: 'queued' }));
    await expect(chat.get(later.workflowId)).rejects.toMatchObject({ code: 'not_configured' });
  });
});

describe('several workers', () => {
  it('show the model the same transcript, whichever ran the steps before', async () => {
    const { run, startWorker, model, chat } = await setUp(
      ({ step }) => (step < 12 ? { calls: [1, 2, 3].map((n) => ({ tool: 'echo', args: { n } })) } : 'Done.'),
      using({ echo: tool({ execute: async () => randomUUID() }) }),
      // With one slot each, a reply's calls spill over to the other workers.
      { maxConcurrentCalls: 1 },
    );
    await Promise.all([startWorker(), startWorker()]);
    const { delegation_id, progress } = await run();

    const results = (messages) => messages.filter(({ role }) => role === 'tool').map(({ text }) => text);
    const recorded = results(await chat.transcript(delegation_id));
    expect([progress.steps, recorded.length]).toEqual([12, 33]);
    expect(model.requests.map(({ messages }) => results(messages))).toEqual(
      Array.from({ length: 12 }, (_, done) => recorded.slice(0, done * 3)),
    );
  });

  it('go on from an operator’s reset, and list the delegation once', async () => {
    let answers = 0;
    const { run, temporal, finished, chat } = await setUp(
      ({ step }) => (step === 1 ? { calls: [{ tool: 'echo' }] } : `Answer ${++answers}.`),
      using({ echo: tool() }),
    );
    const { delegation_id: workflowId } = await run();
    const { events } = await temporal.workflow.getHandle(workflowId).fetchHistory();
    const secondStep = events!.find(
      (event) => event.activityTaskScheduledEventAttributes?.activityId === 'step-2',
    );
    await temporal.workflowService.resetWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId },
      workflowTaskFinishEventId:
        secondStep!.activityTaskScheduledEventAttributes!.workflowTaskCompletedEventId,
      requestId: randomUUID(),
    });

    expect(await finished(workflowId)).toMatchObject({ result: 'Answer 2.', progress: { steps: 2 } });
    await expect
      .poll(async () => (await temporal.workflow.count(`WorkflowId = '${workflowId}'`)).count)
      .toBe(2);
    expect((await chat.list()).delegations).toHaveLength(1);
  });
});
