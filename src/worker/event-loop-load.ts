import { performance } from 'node:perf_hooks';

/** Above this share of its time, the event loop cannot take on another stream without delaying the others. */
const SATURATED = 0.9;
/** The load is averaged over at least this long, so that one large request does not count as saturation. */
const SAMPLE_MS = 500;

/** Returns a function that tells whether this thread has been saturated lately. It needs no timer. */
export function watchEventLoop(read = () => performance.eventLoopUtilization()): () => boolean {
  let previous = read();
  let isSaturated = false;
  return () => {
    const now = read();
    const [active, idle] = [now.active - previous.active, now.idle - previous.idle];
    if (active + idle >= SAMPLE_MS) {
      isSaturated = active / (active + idle) > SATURATED;
      previous = now;
    }
    return isSaturated;
  };
}
