import { once } from 'node:events';
import { Worker as Thread } from 'node:worker_threads';
import pLimit from 'p-limit';
import { ToolError } from './tool-error.js';

/** Work whose running time a model or a web page controls, and which so must stay off the event loop. */
export interface Job<Library, Setup, Input, Result> {
  /** A package to load on the thread. */
  library?: string;
  /**
   * Sent to the thread as source text, so it may use nothing but its parameters and globals. A thread
   * prepares once for a run of calls with the same setup.
   */
  prepare: (setup: Setup, library: Library) => (input: Input) => Result;
  /** What the model is told when one call runs out of time. */
  tooSlow: string;
}

type Reply<Result> = { result: Result } | { error: string };

const THREADS = 4;
const JOB_MS = 5000;
const IDLE_MS = 30_000;

/** Inline, so that it runs the same from source, from the build and from a user's bundle. */
const MAIN = `
  const { parentPort, workerData } = require('node:worker_threads');
  const load = require('node:module').createRequire(workerData);
  let last;
  parentPort.on('message', ({ library, source, setup, input }) => {
    try {
      const key = source + JSON.stringify(setup);
      if (last?.key !== key) last = { key, run: (0, eval)('(' + source + ')')(setup, library && load(library)) };
      parentPort.postMessage({ result: last.run(input) });
    } catch (error) {
      parentPort.postMessage({ error: error.message });
    }
  });`;

const inTurn = pLimit(THREADS);
const idle = new Map<Thread, NodeJS.Timeout>();

/** Runs a job on a thread, which is killed if it overruns. Throws `ToolError`, or the signal's reason. */
export async function runOnThread<Library, Setup, Input, Result>(
  { library, prepare, tooSlow }: Job<Library, Setup, Input, Result>,
  setup: Setup,
  input: Input,
  signal: AbortSignal,
): Promise<Result> {
  return inTurn(async () => {
    signal.throwIfAborted();
    const thread = take();
    const stop = new AbortController();
    const abort = () => stop.abort();
    const timer = setTimeout(abort, JOB_MS);
    signal.addEventListener('abort', abort);
    let reply: Reply<Result>;
    try {
      thread.postMessage({ library, source: prepare.toString(), setup, input });
      [reply] = (await once(thread, 'message', { signal: stop.signal })) as [Reply<Result>];
    } catch (cause) {
      void thread.terminate();
      signal.throwIfAborted();
      throw new ToolError(tooSlow, { cause });
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
    release(thread);
    if ('error' in reply) throw new ToolError(reply.error);
    return reply.result;
  });
}

function take(): Thread {
  const [thread] = idle.keys();
  if (!thread) return new Thread(MAIN, { eval: true, execArgv: [], workerData: import.meta.url });
  clearTimeout(idle.get(thread));
  idle.delete(thread);
  return thread;
}

function release(thread: Thread): void {
  const retire = () => {
    idle.delete(thread);
    void thread.terminate();
  };
  thread.unref();
  idle.set(thread, setTimeout(retire, IDLE_MS).unref());
}
