import { DelegateError } from '../../core/errors.js';
import type { Delegation } from '../../core/public-data.js';

/** Runs `start` if the turn has a place left. Calls with the same `retryKey` share a place. */
export type TurnCap = (retryKey: string | undefined, start: () => Promise<Delegation>) => Promise<Delegation>;

/** A place is taken before anything is awaited, so that calls made side by side cannot overrun the cap. */
export function createTurnCap(max: number): TurnCap {
  const places = new Set<string | symbol>();

  return async (retryKey, start) => {
    const key = retryKey ?? Symbol();
    if (places.has(key)) return start();
    if (places.size >= max) {
      throw new DelegateError(
        'limit_exceeded',
        `This turn has used all ${max} of its delegations, so this one was not started. ` +
          'Wait for those that are running, or do the task yourself.',
      );
    }
    places.add(key);
    try {
      return await start();
    } catch (error) {
      // After an outage the start may have happened, so it keeps its place.
      if (error instanceof DelegateError && !error.retryable) places.delete(key);
      throw error;
    }
  };
}
