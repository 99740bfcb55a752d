import { DelegateError } from '../../core/errors.js';
import type { Delegation } from '../../core/public-data.js';

/** Runs `start` unless the turn has reached its limit of delegations. Calls with the same `retryKey` count once. */
export type TurnCap = (retryKey: string | undefined, start: () => Promise<Delegation>) => Promise<Delegation>;

/** A call is counted before anything is awaited, so that concurrent calls cannot exceed the limit. */
export function createTurnCap(max: number): TurnCap {
  const counted = new Set<string | symbol>();

  return async (retryKey, start) => {
    const key = retryKey ?? Symbol();
    if (counted.has(key)) return start();
    if (counted.size >= max) {
      throw new DelegateError(
        'limit_exceeded',
        `This turn has used all ${max} of its delegations, so this one was not started. ` +
          'Wait for those that are running, or do the task yourself.',
      );
    }
    counted.add(key);
    try {
      return await start();
    } catch (error) {
      // After an outage the delegation may have started, so the call still counts.
      if (error instanceof DelegateError && !error.retryable) counted.delete(key);
      throw error;
    }
  };
}
