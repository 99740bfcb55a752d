import { NativeConnection, Worker, type WorkerOptions } from '@temporalio/worker';
import type { TemporalSettings } from '../client/temporal.js';
import { DelegateError, messageOf } from '../core/errors.js';
import { installRuntime } from './runtime.js';

export interface Polling {
  /** Settles when polling has ended and all is released, by `stop`, by a signal to the process, or by a fault. */
  ended: Promise<void>;
  stop(): Promise<void>;
}

/** Starts a Temporal worker on a connection of its own. `release` runs once it has stopped. */
export async function startPolling(
  { connection: where, namespace, dataConverter }: TemporalSettings,
  options: WorkerOptions,
  release?: () => Promise<void>,
): Promise<Polling> {
  installRuntime();
  const connection = await NativeConnection.connect(where).catch((error: unknown) => {
    const message = `Cannot reach Temporal at ${where.address ?? ''} (${messageOf(error)}). Check that it is running.`;
    throw new DelegateError('unavailable', message, { cause: error });
  });
  const worker = await Worker.create({ ...options, connection, namespace, dataConverter }).catch(
    async (error: unknown) => {
      await connection.close();
      throw error;
    },
  );
  const ended = worker.run().finally(() => Promise.allSettled([connection.close(), release?.()]));
  // A fault is logged by the SDK, and thrown to whoever awaits `ended`; nobody has to.
  const settled = ended.catch(() => undefined);
  return {
    ended,
    async stop() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await settled;
    },
  };
}
