import { fork } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readdirSync } from 'node:fs';
import { devNull } from 'node:os';
import { fileURLToPath } from 'node:url';
import { DelegateError } from '../../core/errors.js';
import { findTemporalCli } from '../../server/find-temporal-cli.js';
import { note, warn } from '../output/terminal.js';
import type { DevStatus } from './control.js';
import { askDev } from './control.js';
import { createDevFolder, LOG } from './folder.js';
import type { PortFlags } from './ports.js';
import type { SpecFlags } from './worker-spec.js';
import { workerSpec } from './worker-spec.js';

/** `started` is false when another process was quicker. */
export type StartReport = { started: boolean } | { error: string };

/**
 * Starts or reuses this folder's `dev`, and says which on standard error. A background `dev` then has a worker with
 * this process's configuration and environment. A foreground `dev` keeps its own configuration.
 */
export async function ensureDev(flags: SpecFlags & PortFlags): Promise<DevStatus> {
  const before = await askDev({ type: 'status' });
  if (before && !before.background) {
    note(
      `Using the \`delegate dev\` at ${before.address}, with the configuration that it started with.`,
      'dim',
    );
    return before;
  }

  const spec = await workerSpec(flags);
  const started = !before && (await startInBackground(flags));
  const dev = await askDev({ type: 'serve', spec, hold: true }).catch(async (error: unknown) => {
    // Another command may have begun to use it meanwhile.
    if (started && !(await askDev({ type: 'status' }))?.worker) await askDev({ type: 'stop' });
    throw error;
  });
  if (!dev) {
    throw new DelegateError('unavailable', `This folder's dev server has stopped. Try again, or see ${LOG}.`);
  }

  const where = `this folder's dev server in the background, at ${dev.address}`;
  note(`${started ? 'Started' : 'Using'} ${where}. \`delegate dev --stop\` stops it.`, 'dim');
  if (dev.worker && dev.worker.pid !== before?.worker?.pid) {
    if (dev.worker.task_queue !== spec.taskQueue) {
      note('Its worker is busy with another configuration, so this one has a worker of its own.', 'dim');
    } else if (before?.worker) {
      note('Restarted its worker: the configuration or the environment has changed.', 'dim');
    }
    warn(dev.worker.warnings);
  }
  return dev;
}

async function startInBackground({ port, uiPort, usualPorts }: PortFlags): Promise<boolean> {
  // Install the Temporal CLI from this process, where the user can see the progress.
  await findTemporalCli({ onProgress: note });
  createDevFolder();
  const log = openSync(LOG, 'a');
  const entry = fileURLToPath(new URL('./background-main.js', import.meta.url));
  const nothing = openSync(devNull, 'r');
  const child = fork(entry, [JSON.stringify({ port, uiPort, usualPorts })], {
    detached: true,
    stdio: ['ignore', log, log, 'ipc', ...overInherited(nothing)],
  });
  closeSync(log);
  closeSync(nothing);

  const [report] = (await Promise.race([
    once(child, 'message'),
    once(child, 'disconnect').then(() => [{ error: `The dev server ended while it started. See ${LOG}.` }]),
  ])) as [StartReport];
  if (child.connected) child.disconnect();
  child.unref();
  if ('error' in report) throw new DelegateError('unavailable', report.error);
  return report.started;
}

/**
 * Replaces the inherited file descriptors from 4 up. A shell may have left a pipe or a lock open there, and the
 * caller would block for as long as the background process held it.
 */
function overInherited(nothing: number): (number | 'ignore')[] {
  const open = existsSync('/dev/fd') ? readdirSync('/dev/fd').map(Number) : [];
  const length = Math.max(3, ...open) - 3;
  return Array.from({ length }, (_, index) => (open.includes(index + 4) ? nothing : 'ignore'));
}
