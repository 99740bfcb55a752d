import { randomUUID } from 'node:crypto';
import { expect, it, vi } from 'vitest';
import { heapShares } from '../../src/activities/heap.js';
import { JournalCache } from '../../src/activities/journal-cache.js';
import type { Entry, Fact } from '../../src/core/stored/journal.js';
import { stepActivityId } from '../../src/core/stored/names.js';
import { readJournal } from '../../src/history/read.js';
import { agent, latch, setUp } from '../support/harness.js';
import { tool } from '../support/tools.js';

const result = (text: string): Fact => ({ type: 'tool_ended', step: 1, index: 0, outcome: 'ok', text });

/** A real run that is held at each model call, and a cache that stands for another worker's. */
async function setUpRun(shares = heapShares()) {
  let reply = latch<any>();
  const { start, temporal, model } = await setUp(() => reply.opened, {
    tools: { echo: tool({ execute: async () => randomUUID() }) },
    agents: [agent('researcher', { tools: ['echo'] })],
  });
  const workflowId = await start();
  const service = temporal.workflowService;
  const whole = vi.spyOn(service, 'getWorkflowExecutionHistory');
  const tail = vi.spyOn(service, 'getWorkflowExecutionHistoryReverse');
  const cache = new JournalCache(temporal, shares);

  /** The run as it stands at its next model call, with the pointer that the workflow sends. */
  async function atRequest(count: number) {
    await expect.poll(() => model.requests.length).toBe(count);
    const run = { workflowId, runId: (await temporal.workflow.getHandle(workflowId).describe()).runId };
    const { entries, request } = await readJournal(temporal, run);
    const delta = entries.slice(
      Math.max(
        entries.findLastIndex(({ type }) => type === 'replied'),
        0,
      ),
    );
    return { run, request, entries, pointer: { entries: entries.length, delta: delta.map(({ id }) => id) } };
  }
  function step() {
    const [count, held] = [model.requests.length, reply];
    reply = latch();
    held.open({ calls: [{ tool: 'echo' }] });
    return atRequest(count + 1);
  }
  /** What the cache gives, and where it had to look. */
  async function read(...args: Parameters<JournalCache['read']>) {
    whole.mockClear();
    tail.mockClear();
    const { journal } = await cache.read(...args);
    const from = whole.mock.calls.length ? 'start' : tail.mock.calls.length ? 'end' : 'memory';
    return { from, entries: journal.entries };
  }
  return { cache, read, step, atRequest, temporal, first: await atRequest(1) };
}

const pointerTo = (before: Entry[], added: Entry[]) => ({
  entries: before.length + added.length,
  delta: added.map(({ id }) => id),
});

it('serves from memory what this worker produced, in the workflow’s order', async () => {
  const { cache, read, first } = await setUpRun();
  cache.open(first.run, first.request);
  const entries = cache.stamp(first.run, [result('one'), result('two')]).reverse();
  expect(await read(first.run, 'step-1', pointerTo([], entries))).toEqual({ from: 'memory', entries });
});

it('leaves out the result of an attempt that was never recorded', async () => {
  const { cache, read, first } = await setUpRun();
  expect(await read(first.run, 'step-1', first.pointer)).toEqual({ from: 'start', entries: first.entries });
  cache.stamp(first.run, [result('timed out')]);
  const recorded = cache.stamp(first.run, [result('recorded')]);
  expect(await read(first.run, 'step-2', pointerTo(first.entries, recorded))).toEqual({
    from: 'memory',
    entries: [...first.entries, ...recorded],
  });
});

it('reads from the end of the history what another worker did in between', async () => {
  const { cache, read, step, first } = await setUpRun();
  await read(first.run, 'step-1', first.pointer);
  cache.stamp(first.run, [result('timed out'), result('timed out too')]);
  await step();
  const { run, pointer, entries } = await step();
  expect(await read(run, 'step-3', pointer)).toEqual({ from: 'end', entries });
});

it('gives a retry the same journal, and a second round of that step a longer one', async () => {
  const { cache, read, first } = await setUpRun();
  await read(first.run, stepActivityId(1, 1), first.pointer);
  const added = cache.stamp(first.run, [result('of the first round')]);
  expect(await read(first.run, stepActivityId(1, 1), first.pointer)).toEqual({
    from: 'memory',
    entries: first.entries,
  });
  expect(await read(first.run, stepActivityId(1, 2), pointerTo(first.entries, added))).toEqual({
    from: 'memory',
    entries: [...first.entries, ...added],
  });
});

it('refuses a step that the run has gone past, and keeps nothing of it', async () => {
  const { read, step, first } = await setUpRun();
  const { run, pointer, entries } = await step();
  await expect(read(run, 'step-1', first.pointer)).rejects.toMatchObject({ code: 'unavailable' });
  expect(await read(run, 'step-2', pointer)).toEqual({ from: 'start', entries });
});

it('does not take a step after a reset for the same step before it', async () => {
  const { read, step, atRequest, temporal } = await setUpRun();
  const before = await step();
  await read(before.run, 'step-2', before.pointer);
  const { events } = await temporal.workflow.getHandle(before.run.workflowId).fetchHistory();
  const scheduled = events!.flatMap((event) => event.activityTaskScheduledEventAttributes ?? []);
  await temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: before.run,
    workflowTaskFinishEventId: scheduled[1].workflowTaskCompletedEventId,
    requestId: randomUUID(),
  });

  const { run, pointer, entries } = await atRequest(3);
  expect(entries).not.toEqual(before.entries);
  expect(await read(run, 'step-2', pointer)).toEqual({ from: 'start', entries });
});

it('still serves a journal that is larger than the whole cache', async () => {
  const { read, step, first } = await setUpRun({ ...heapShares(), cacheBytes: 100 });
  await read(first.run, 'step-1', first.pointer);
  const { run, pointer, entries } = await step();
  expect(await read(run, 'step-2', pointer)).toEqual({ from: 'start', entries });
});
