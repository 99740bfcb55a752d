import { once } from 'node:events';
import { Worker as Thread } from 'node:worker_threads';
import type { SchemaOutcome, SchemaTask } from './schema-task.js';

/** A thread cannot run TypeScript, so this points into `dist/` even when this file runs from source. */
const MAIN = new URL('../../dist/json-schema/thread-main.js', import.meta.url);
const IDLE_MS = 60_000;
/** Tasks enforce their own time limits. As a backstop, a thread that has not answered after this long is killed. */
const STUCK_MS = 45_000;

/** One thread on which tenants take turns, task by task. It starts on first use, and ends when idle. */
export class SchemaThread {
  readonly #budgetMs: number;
  /** Each tenant's waiting tasks. The first tenant in the map is the one being served. */
  readonly #queues = new Map<string, (() => Promise<void>)[]>();
  #thread: Thread | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(budgetMs: number) {
    this.#budgetMs = budgetMs;
  }

  /** Gives `undefined` for a task that took more than the budget. Rejects on an abort, or if the thread fails. */
  async run(task: SchemaTask, tenantId: string, signal?: AbortSignal): Promise<SchemaOutcome | undefined> {
    signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const abort = () => reject(new Error('The check was stopped.'));
      signal?.addEventListener('abort', abort);
      const isIdle = this.#queues.size === 0;
      const queue = this.#queues.get(tenantId) ?? [];
      this.#queues.set(tenantId, queue);
      queue.push(async () => {
        if (!signal?.aborted) await this.#send(task).then(resolve, reject);
        signal?.removeEventListener('abort', abort);
      });
      if (isIdle) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    clearTimeout(this.#idleTimer);
    // A tenant that is put back at the end of the map is visited again by this same loop.
    for (const [tenantId, queue] of this.#queues) {
      await queue.shift()?.();
      this.#queues.delete(tenantId);
      if (queue.length > 0) this.#queues.set(tenantId, queue);
    }
    this.#thread?.unref();
    this.#idleTimer = setTimeout(() => this.#stop(), IDLE_MS).unref();
  }

  async #send(task: SchemaTask): Promise<SchemaOutcome | undefined> {
    const thread = (this.#thread ??= this.#start());
    thread.ref();
    try {
      thread.postMessage(task);
      const [outcome] = (await once(thread, 'message', { signal: AbortSignal.timeout(STUCK_MS) })) as [
        SchemaOutcome?,
      ];
      return outcome;
    } catch (error) {
      this.#stop();
      throw error;
    }
  }

  #start(): Thread {
    // `#send` handles an error during a task. This listener stops a later error from crashing the process.
    return new Thread(MAIN, { execArgv: [], workerData: this.#budgetMs }).on('error', () => undefined);
  }

  #stop(): void {
    void this.#thread?.terminate();
    this.#thread = undefined;
  }
}
