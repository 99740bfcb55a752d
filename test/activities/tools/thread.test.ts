import { expect, it } from 'vitest';
import { type Job, runOnThread } from '../../../src/activities/tools/thread.js';

const { signal } = new AbortController();
const add: Job<undefined, number, number, number> = {
  seconds: 60,
  tooSlow: '',
  prepare: (a) => (b) => a + b,
};
const sleep: Job<undefined, null, null, unknown> = {
  seconds: 0.1,
  tooSlow: 'Too slow.',
  prepare: () => () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
};

it('gives each of many jobs its own answer', async () => {
  const numbers = Array.from({ length: 20 }, (_, index) => index);
  const sums = await Promise.all(
    numbers.map((number) => runOnThread(add, number % 3, number, new AbortController().signal)),
  );
  expect(sums).toEqual(numbers.map((number) => (number % 3) + number));
});

it('kills jobs that overrun, and goes on to those that waited', async () => {
  const stuck = Array.from({ length: 4 }, () => runOnThread(sleep, null, null, signal).catch(String));
  expect(await runOnThread(add, 1, 2, signal)).toBe(3);
  expect(await Promise.all(stuck)).toEqual(Array(4).fill('Error: Too slow.'));
});

it('cancels a job that is still waiting for a thread', async () => {
  const [others, mine] = [new AbortController(), new AbortController()];
  const endless = { ...sleep, seconds: 3600 };
  const stuck = Array.from({ length: 4 }, () =>
    runOnThread(endless, null, null, others.signal).catch(String),
  );
  const waiting = runOnThread(add, 1, 2, mine.signal);
  mine.abort('mine');
  await expect(waiting).rejects.toBe('mine');
  others.abort('others');
  expect(await Promise.all(stuck)).toEqual(Array(4).fill('others'));
});

it('ends a job that outgrows its heap, also when a thread with no limit is idle', async () => {
  const hoard: Job<undefined, null, number, number> = {
    seconds: 60,
    tooSlow: '',
    prepare: () => (length) => Array.from({ length }, () => new Array<number>(1000).fill(1)).length,
  };
  expect(await runOnThread(hoard, null, 8000, signal)).toBe(8000);
  await expect(runOnThread({ ...hoard, heapMb: 16 }, null, 8000, signal)).rejects.toThrow('memory limit');
  expect(await runOnThread({ ...hoard, heapMb: 16 }, null, 10, signal)).toBe(10);
});
