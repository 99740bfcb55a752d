import { setTimeout as sleep } from 'node:timers/promises';
import { DelegateError } from '../core/errors.js';
import type { Limits } from '../core/limits/limits.js';
import { backOffMs } from './context.js';

/** The tool's result is only in memory meanwhile, and its call holds a slot, so the wait is short. */
const LONGEST_WAIT_MS = 60_000;

/**
 * Repeats work that meets an outage, inside an activity that Temporal must not repeat because its tool has run.
 * It throws the outage's error when the signal fires, or when the wait would take over half of the time left.
 */
export async function outlastOutage<Result>(
  work: () => Promise<Result>,
  { limits, deadline, signal }: { limits: Limits; deadline: string; signal: AbortSignal },
): Promise<Result> {
  const giveUpAt = Date.now() + Math.min((Date.parse(deadline) - Date.now()) / 2, LONGEST_WAIT_MS);
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      const delay = backOffMs(limits, attempt);
      if (!(error instanceof DelegateError && error.retryable) || Date.now() + delay > giveUpAt) throw error;
      await sleep(delay, undefined, { signal }).catch(() => {
        throw error;
      });
    }
  }
}
