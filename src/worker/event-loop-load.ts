import { performance } from 'node:perf_hooks';

const BUSY_SHARE = 0.9;
/**
 * A busy loop may still have room. The longer a turn takes, the more chunks each socket has ready, and the less each
 * chunk costs to read. So the loop is saturated only when its turns have also become this slow.
 */
const SLOW_TURN_MS = 100;
/** The load is averaged over at least this long, so that one large request does not count as saturation. */
const SAMPLE_MS = 500;

/** Totals since the thread began. The times are in milliseconds. */
interface LoopTotals {
  active: number;
  idle: number;
  turns: number;
}

function readTotals(): LoopTotals {
  return { ...performance.eventLoopUtilization(), turns: performance.nodeTiming.uvMetricsInfo.loopCount };
}

/** Returns a function that tells whether this thread has been saturated lately. It needs no timer. */
export function watchEventLoop(read = readTotals): () => boolean {
  let previous = read();
  let isSaturated = false;
  return () => {
    const now = read();
    const active = now.active - previous.active;
    const elapsed = active + now.idle - previous.idle;
    if (elapsed >= SAMPLE_MS) {
      isSaturated = active > elapsed * BUSY_SHARE && active > (now.turns - previous.turns) * SLOW_TURN_MS;
      previous = now;
    }
    return isSaturated;
  };
}
