import { expect, it } from 'vitest';
import { watchEventLoop } from '../../src/worker/event-loop-load.js';

it('judges the latest half second or more, and nothing shorter', () => {
  const clock = { active: 0, idle: 60_000, utilization: 0 };
  const isSaturated = watchEventLoop(() => ({ ...clock }));
  const after = (active: number, idle: number) => {
    clock.active += active;
    clock.idle += idle;
    return isSaturated();
  };
  expect(after(400, 0)).toBe(false);
  expect(after(100, 10)).toBe(true);
  expect(after(0, 400)).toBe(true);
  expect(after(100, 0)).toBe(false);
  expect(after(850, 150)).toBe(false);
});
