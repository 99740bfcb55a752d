import { messageOf } from '../core/errors.js';
import { configuredStore } from '../worker/config/store-entry.js';
import type { Config } from '../worker/index.js';
import { createWorker } from '../worker/index.js';
import type { ChildOptions, ChildReport } from './worker-process.js';

/** The main function of a process that `startWorkerProcess` has started. */
export async function serveParent(config?: Config): Promise<void> {
  // If the parent dies, its Temporal server dies too, so a graceful shutdown would achieve nothing.
  const abandon = (): boolean => process.kill(process.pid, 'SIGKILL');
  if (!process.connected) abandon();
  process.on('disconnect', abandon);

  const report = (message: ChildReport): void => void process.send?.(message);
  const options = JSON.parse(process.argv[2] ?? '{}') as ChildOptions;
  let worker;
  try {
    worker = await createWorker(config, options);
    const store = config?.store ?? (await configuredStore({ file: options.configFile }));
    report({ warnings: worker.warnings, store });
  } catch (error) {
    report({ error: messageOf(error) });
    return;
  }
  process.once('message', () => void worker.shutdown());
  await worker.run();
  process.exit();
}
