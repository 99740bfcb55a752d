/** A worker in a process of its own, so that it can be replaced, or killed. `worker-child.ts` is the other end. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { TemporalOptions } from '../client/types.js';
import { DelegateError } from '../core/errors.js';

export type ChildOptions = Omit<TemporalOptions, 'dataConverter'> & { configFile?: string };
export type ChildReport = { warnings: string[]; store: string } | { error: string };

export interface WorkerProcess {
  pid: number;
  warnings: string[];
  /** Where it keeps files. */
  store: string;
  exited: Promise<void>;
  /** It stops polling at once, and ends when its calls in flight have ended or been handed on. */
  stop(): Promise<void>;
  kill(): Promise<void>;
}

const STOP_TIMEOUT_MS = 60_000;

/** Resolves once the worker is polling. The worker never outlives this process. */
export async function startWorkerProcess(
  entry: URL,
  options: ChildOptions,
  where: { env: NodeJS.ProcessEnv; cwd?: string },
): Promise<WorkerProcess> {
  // Detached, so that Ctrl-C reaches only this process, which stops things in order.
  const child = fork(fileURLToPath(entry), [JSON.stringify(options)], {
    ...where,
    detached: process.platform !== 'win32',
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  const exited = new Promise<void>((resolve) => child.on('exit', () => resolve()));
  const [report] = (await Promise.race([
    once(child, 'message'),
    exited.then(() => [
      { error: `The worker ended while it started (${child.signalCode ?? child.exitCode ?? ''}).` },
    ]),
  ])) as [ChildReport];

  const kill = (): Promise<void> => {
    child.kill('SIGKILL');
    return exited;
  };
  if ('error' in report) {
    await kill();
    throw new DelegateError('not_configured', report.error);
  }
  return {
    ...report,
    pid: child.pid ?? -1,
    exited,
    kill,
    async stop() {
      // The only failure is that it has ended already.
      child.send('stop', () => undefined);
      const deadline = setTimeout(() => void kill(), STOP_TIMEOUT_MS);
      await exited;
      clearTimeout(deadline);
    },
  };
}
