import { setTimeout as sleep } from 'node:timers/promises';
import { isLimitError } from '../../temporal/rpc.js';

export const CALLS_AT_ONCE = 16;
const LIMITED_ATTEMPTS = 30;

/** An erasure makes many calls, so it slows down at Temporal's rate limits instead of failing. */
export async function retryIfLimited<Result>(call: () => Promise<Result>): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      if (!isLimitError(error) || attempt === LIMITED_ATTEMPTS) throw error;
      await sleep(1000 * (1 + Math.random()));
    }
  }
}

/** Polls until `holds` is true, at growing intervals of up to a second. */
export async function pollUntil(holds: () => Promise<boolean>): Promise<void> {
  for (let pauseMs = 50; !(await retryIfLimited(holds)); pauseMs = Math.min(1.5 * pauseMs, 1000)) {
    await sleep(pauseMs);
  }
}
