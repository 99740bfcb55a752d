import type { Command } from 'commander';
import { interruption, whenAborted } from '../exit.js';
import type { ConfigFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, count, filled, temporalOptions } from '../flags.js';
import { print } from '../output/terminal.js';

interface WorkerFlags extends ConfigFlag, TemporalFlags {
  metrics?: string;
  maxConcurrentCalls?: number;
}

export function addWorker(program: Command): void {
  addOptions(program.command('worker'), [configOption(), ...temporalOptions()])
    .description('run a worker for an existing Temporal; prints "ready" once it polls')
    .option(
      '--metrics <address>',
      'serve Prometheus metrics on a loopback port, or at host:port (default: DELEGATE_METRICS_ADDRESS)',
      filled,
    )
    .option('--max-concurrent-calls <number>', 'model calls and tool calls at once (default: 500)', count)
    .action(serve);
}

async function serve(flags: WorkerFlags): Promise<void> {
  const { config, metrics, maxConcurrentCalls, address, namespace, taskQueue } = flags;
  const { createWorker } = await import('../../worker/index.js');
  const { log } = await import('../../worker/runtime.js');
  if (!process.env.DELEGATE_LOG_LEVEL?.trim()) process.env.DELEGATE_LOG_LEVEL = 'info';
  // Listen before the worker starts, so that a signal during start-up also shuts it down gracefully.
  const interrupted = interruption();
  const worker = await createWorker(undefined, {
    configFile: config,
    metricsAddress: metrics,
    maxConcurrentCalls,
    address,
    namespace,
    taskQueue,
  });
  const stopped = worker.run();
  const shutDown = whenAborted(interrupted).then(() => {
    log(
      'INFO',
      'Shutting down. Calls in flight have the grace period to finish, and then move to another worker.',
    );
    return worker.shutdown();
  });
  for (const warning of worker.warnings) log('WARN', warning);
  print('ready');
  await Promise.race([stopped, shutDown]);
}
