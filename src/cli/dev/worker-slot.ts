import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { forgetTemporalSettings } from '../environment.js';
import { note } from '../output/terminal.js';
import type { WorkerProcess } from '../worker-process.js';
import { startWorkerProcess } from '../worker-process.js';
import type { DevStatus, WorkerSpec } from './control.js';

const ENTRY = new URL('./worker-main.js', import.meta.url);
const RESTART_DELAY_MS = 1000;

/** Keeps one up-to-date worker polling one task queue. */
export class WorkerSlot {
  /** The fingerprint of the worker's configuration. It stays set while a worker that has died is being replaced. */
  fingerprint: string | undefined;
  private current: { worker: WorkerProcess; spec: WorkerSpec } | undefined;
  /** The current worker, and replaced ones that are finishing their calls. */
  private readonly alive = new Set<WorkerProcess>();
  private readonly inTurn = pLimit(1);
  private closed = false;

  constructor(
    private readonly address: string,
    /** The worker died, and another would not start. */
    private readonly onLost: (error: unknown) => void,
  ) {}

  get status(): DevStatus['worker'] {
    if (!this.current) return null;
    const { worker, spec } = this.current;
    return { pid: worker.pid, task_queue: spec.taskQueue, store: worker.store, warnings: worker.warnings };
  }

  serve(spec: WorkerSpec): Promise<void> {
    return this.inTurn(async () => {
      if (this.current?.spec.fingerprint !== spec.fingerprint) await this.replace(spec);
    });
  }

  close(how: 'stop' | 'kill'): Promise<void> {
    this.closed = true;
    return this.inTurn(async () => {
      this.current = undefined;
      await Promise.all([...this.alive].map((worker) => worker[how]()));
    });
  }

  private async replace(spec: WorkerSpec): Promise<void> {
    if (this.closed) return;
    void this.current?.worker.stop();
    this.current = undefined;
    this.fingerprint = spec.fingerprint;

    const { configFile, taskQueue } = spec;
    const options = { address: this.address, namespace: 'default', taskQueue, configFile };
    const env = { ...spec.env };
    forgetTemporalSettings(env);
    const worker = await startWorkerProcess(ENTRY, options, { env }).catch((error: unknown) => {
      this.fingerprint = undefined;
      throw error;
    });
    this.current = { worker, spec };
    this.alive.add(worker);
    this.restartOnExit(worker, spec).catch(this.onLost);
  }

  private async restartOnExit(worker: WorkerProcess, spec: WorkerSpec): Promise<void> {
    await worker.exited;
    this.alive.delete(worker);
    if (this.current?.worker !== worker) return;
    this.current = undefined;
    note(`The worker (pid ${worker.pid}) has ended. Starting another.`);
    await sleep(RESTART_DELAY_MS);
    await this.inTurn(async () => {
      if (!this.current) await this.replace(spec);
    });
  }
}
