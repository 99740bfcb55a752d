import { createContext, Script } from 'node:vm';
import { isObject } from '../core/text/json.js';

export const OUT_OF_TIME = Symbol('out of time');

const TRIES = 4;
const callWork = new Script('work()');
const context = createContext();
/** Set while `withinBudget` runs. */
let budget = { deadline: Infinity, isSpent: false };

/**
 * Runs synchronous work and interrupts it after `milliseconds`, even inside a regular expression. The work
 * must be safe to abandon at any point, and to run again: the timer counts wall time, so work that a busy
 * machine kept off the processor gets another, longer try.
 */
export function withTimeLimit<T>(milliseconds: number, work: () => T): T | typeof OUT_OF_TIME {
  for (let tries = 0; tries < TRIES; tries++) {
    const timeout = Math.min(milliseconds * 2 ** tries, Math.ceil(budget.deadline - performance.now()));
    if (timeout <= 0) break;
    const start = processorMilliseconds();
    try {
      context.work = work;
      return callWork.runInContext(context, { timeout }) as T;
    } catch (error) {
      if (!isObject(error) || error.code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    } finally {
      context.work = undefined;
    }
    if (processorMilliseconds() - start > milliseconds * 0.75) break;
  }
  budget.isSpent = budget.deadline !== Infinity;
  return OUT_OF_TIME;
}

/** Runs work whose time limits all end after `milliseconds`. Gives `undefined` if one of them was cut short. */
export function withinBudget<T>(milliseconds: number, work: () => T): T | undefined {
  budget = { deadline: performance.now() + milliseconds, isSpent: false };
  try {
    const result = work();
    return budget.isSpent ? undefined : result;
  } finally {
    budget = { deadline: Infinity, isSpent: false };
  }
}

/** The CPU time that this process has used. */
export function processorMilliseconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
