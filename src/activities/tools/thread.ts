import { once } from 'node:events';
import { Worker as Thread } from 'node:worker_threads';
import pLimit from 'p-limit';
import { messageOf } from '../../core/errors.js';
import { ToolError } from './tool-error.js';

/** Work that must stay off the event loop, because a model or a web page controls how long it takes. */
export interface Job<Library, Setup, Input, Result> {
  /** A package to load on the thread. */
  library?: string;
  /**
   * Sent to the thread as source text, so it may use nothing but its parameters and globals. A thread
   * prepares once for a run of calls with the same setup.
   */
  prepare: (setup: Setup, library: Library) => (input: Input) => Result;
  /** How long one call may take, and what the model is told when it takes longer. */
  seconds: number;
  tooSlow: string;
  /**
   * Ends the thread if its heap grows past this. Set it only for a job that allocates in small pieces:
   * V8 ends the whole process when a single allocation goes far past the limit. V8 ignores this limit in a
   * process that was started with `--max-old-space-size`.
   */
  heapMb?: number;
}

type Reply<Result> = { result: Result } | { error: string };

const THREADS = 4;
const IDLE_MS = 30_000;

/** The thread's code is inline, so that it runs the same from TypeScript source as from the build. */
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
const idle = new Map<Thread, { heapMb: number | undefined; retirement: NodeJS.Timeout }>();

/** Runs a job on a thread, which is killed if it overruns. Throws `ToolError`, or the signal's reason. */
export async function runOnThread<Library, Setup, Input, Result>(
  { library, prepare, seconds, tooSlow, heapMb }: Job<Library, Setup, Input, Result>,
  setup: Setup,
  input: Input,
  signal: AbortSignal,
): Promise<Result> {
  signal.throwIfAborted();
  const stop = new AbortController();
  const abort = () => stop.abort();
  // A cancel does not wait for a turn behind other delegations' jobs.
  const stopped = new Promise<never>((_, reject) => (stop.signal.onabort = reject));

  async function attempt(): Promise<Reply<Result>> {
    stop.signal.throwIfAborted();
    const thread = take(heapMb);
    const timer = setTimeout(abort, seconds * 1000);
    try {
      thread.postMessage({ library, source: prepare.toString(), setup, input });
      const [reply] = (await once(thread, 'message', { signal: stop.signal })) as [Reply<Result>];
      release(thread, heapMb);
      return reply;
    } catch (error) {
      await thread.terminate();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  signal.addEventListener('abort', abort);
  const reply = await Promise.race([stopped, inTurn(attempt)]).catch((error: unknown) => ({
    error: stop.signal.aborted ? tooSlow : messageOf(error),
  }));
  signal.removeEventListener('abort', abort);
  signal.throwIfAborted();
  if ('error' in reply) throw new ToolError(reply.error);
  return reply.result;
}

function start(heapMb: number | undefined): Thread {
  const resourceLimits = heapMb ? { maxOldGenerationSizeMb: heapMb, maxYoungGenerationSizeMb: 8 } : {};
  const thread = new Thread(MAIN, { eval: true, execArgv: [], workerData: import.meta.url, resourceLimits });
  // A running job handles its thread's errors. Without this listener, an idle thread's error would end the process.
  return thread.on('error', () => idle.delete(thread));
}

function take(heapMb: number | undefined): Thread {
  const thread = [...idle.keys()].find((candidate) => idle.get(candidate)?.heapMb === heapMb);
  if (!thread) return start(heapMb);
  clearTimeout(idle.get(thread)?.retirement);
  idle.delete(thread);
  return thread;
}

function release(thread: Thread, heapMb: number | undefined): void {
  const retire = () => {
    idle.delete(thread);
    void thread.terminate();
  };
  thread.unref();
  idle.set(thread, { heapMb, retirement: setTimeout(retire, IDLE_MS).unref() });
}
