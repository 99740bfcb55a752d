/**
 * The background process that `ensureDev` starts. It reports to its parent whether the start worked, and then keeps
 * running.
 */
import { messageOf } from '../../core/errors.js';
import { exit, interruption, reportError, whenAborted } from '../exit.js';
import type { StartReport } from './ensure-dev.js';
import type { PortFlags } from './ports.js';
import { startDev } from './supervisor.js';

const tell = (message: StartReport): Promise<unknown> =>
  new Promise((sent) => process.send?.(message, undefined, undefined, sent));

const interrupted = interruption();
try {
  const dev = await startDev({ ...(JSON.parse(process.argv[2] ?? '{}') as PortFlags), background: true });
  await tell({ started: dev !== undefined });
  if (dev) {
    void whenAborted(interrupted).then(() => dev.stop());
    const { fault } = await dev.stopped;
    if (fault !== undefined) reportError(fault);
  }
} catch (error) {
  await tell({ error: messageOf(error) });
}
await exit();
