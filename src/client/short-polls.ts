import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';

/** These allow at most 100 calls a second: 10 run at once, and each holds its slot for at least 100 ms. */
const AT_ONCE = 10;
const HOLD_MS = 100;

/** Paces the calls that a host repeats, so that thousands of watchers slow down and do not flood Temporal. */
export class ShortPolls {
  private readonly limit = pLimit(AT_ONCE);

  /** Pauses, waits for its turn, and makes the call. It rejects as soon as `signal` fires. */
  async after<Result>(pauseMs: number, signal: AbortSignal, call: () => Promise<Result>): Promise<Result> {
    await sleep(pauseMs, undefined, { signal });
    return new Promise((resolve, reject) => {
      const stop = (): void => reject(new Error('The poll was stopped.'));
      if (signal.aborted) stop();
      signal.addEventListener('abort', stop);
      void this.limit(async () => {
        if (signal.aborted) return;
        const answered = call()
          .finally(() => signal.removeEventListener('abort', stop))
          .then(resolve, reject);
        await Promise.all([answered, sleep(HOLD_MS)]);
      });
    });
  }
}
