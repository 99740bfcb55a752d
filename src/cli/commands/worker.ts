import type { Command } from 'commander';
import { interruption, whenAborted } from '../exit.js';
import type { ConfigFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, temporalOptions } from '../flags.js';
import { note, print, warn } from '../output/terminal.js';

export function addWorker(program: Command): void {
  addOptions(program.command('worker'), [configOption(), ...temporalOptions()])
    .description('run a worker for an existing Temporal; prints "ready" once it polls')
    .action(serve);
}

async function serve({ config, address, namespace, taskQueue }: ConfigFlag & TemporalFlags): Promise<void> {
  const { createWorker } = await import('../../worker/index.js');
  if (!process.env.DELEGATE_LOG_LEVEL?.trim()) process.env.DELEGATE_LOG_LEVEL = 'info';
  // Before the worker starts, so that a signal that comes meanwhile also stops it in order.
  const interrupted = interruption();
  const worker = await createWorker(undefined, { configFile: config, address, namespace, taskQueue });
  const stopped = worker.run();
  const shutDown = whenAborted(interrupted).then(() => {
    note('Shutting down. Calls in flight get a moment to end, and are then handed on.');
    return worker.shutdown();
  });
  warn(worker.warnings);
  print('ready');
  await Promise.race([stopped, shutDown]);
}
