import type { Command } from 'commander';
import { Option } from 'commander';
import { DelegateError } from '../../core/errors.js';
import { SERVE_PORT } from '../../server/ports.js';
import type { DevStatus } from '../dev/control.js';
import type { DevApi } from '../dev/serve.js';
import { interruption, whenAborted } from '../exit.js';
import type { ConfigFlag, JsonFlag } from '../flags.js';
import { configOption, jsonOption, port, taskQueueOption } from '../flags.js';
import { fields } from '../output/layout.js';
import { note, print, printJson, warn } from '../output/terminal.js';

interface DevFlags extends ConfigFlag, JsonFlag {
  port?: number;
  uiPort?: number;
  taskQueue?: string;
  detach?: boolean;
  stop?: boolean;
  serve?: boolean;
  servePort?: number;
}

export function addDev(program: Command): void {
  program
    .command('dev')
    .description('run Temporal, its UI and a worker on loopback, with state in .delegate/')
    .option('--port <port>', "the server's port (default: 7233 if it is free)", port)
    .option('--ui-port <port>', "the UI's port (default: 8233 if it is free)", port)
    .addOption(configOption())
    .addOption(taskQueueOption())
    .option('--detach', 'leave it running in the background')
    .addOption(new Option('--stop', "stop this folder's dev, keeping its state").conflicts('detach'))
    .addOption(
      new Option('--serve', 'also serve the HTTP API, with a generated key').conflicts(['detach', 'stop']),
    )
    .addOption(
      new Option('--serve-port <port>', `the HTTP API's port (default: ${SERVE_PORT} if it is free)`)
        .argParser(port)
        .implies({ serve: true }),
    )
    .addOption(jsonOption())
    .action((flags: DevFlags) => (flags.stop ? stop(flags) : start(flags)));
}

async function stop(flags: DevFlags): Promise<void> {
  const { askDev } = await import('../dev/control.js');
  const running = (await askDev({ type: 'status' })) !== undefined;
  if (running) {
    note('Stopping. Waiting briefly for calls in flight…', 'dim');
    await askDev({ type: 'stop' });
  }
  if (flags.json) printJson({ stopped: running });
  else {
    print(
      running
        ? 'Stopped. Unfinished delegations continue at the next start.'
        : 'No dev is running in this folder.',
    );
  }
}

async function start(flags: DevFlags): Promise<void> {
  const options = { ...flags, usualPorts: true };
  await refuseIfRunning();
  if (flags.detach) {
    const { ensureDev } = await import('../dev/ensure-dev.js');
    announce(await ensureDev(options), flags);
    return;
  }

  const { workerSpec } = await import('../dev/worker-spec.js');
  const { startDev } = await import('../dev/supervisor.js');
  const spec = await workerSpec(flags);
  const startApi = flags.serve ? await (await import('../dev/serve.js')).prepareDevApi(flags) : undefined;
  let dev;
  while (!(dev = await startDev({ ...options, background: false, spec }))) await refuseIfRunning();

  const running = dev;
  const interrupted = whenAborted(interruption());
  const api = await startApi?.(dev.status()).catch(async (error: unknown) => {
    running.stop();
    await running.stopped;
    throw error;
  });
  void interrupted.then(async () => {
    note('Stopping. Waiting briefly for calls in flight. Press Ctrl-C again to stop at once.');
    await api?.close();
    running.stop();
  });
  warn(dev.status().worker?.warnings ?? []);
  announce(dev.status(), flags, api);
  const { fault } = await dev.stopped;
  if (fault !== undefined) throw fault as Error;
}

async function refuseIfRunning(): Promise<void> {
  const { askDev } = await import('../dev/control.js');
  const other = await askDev({ type: 'status' });
  if (!other) return;
  throw new DelegateError(
    'invalid_argument',
    `A dev is already running in this folder, at ${other.address} (UI: ${other.ui_url}). Use it, or stop it with \`delegate dev --stop\`.`,
  );
}

function announce({ address, ui_url, pid, worker }: DevStatus, flags: JsonFlag, api?: DevApi): void {
  if (flags.json) {
    printJson({
      address,
      ui_url,
      pid,
      worker_pid: worker?.pid,
      task_queue: worker?.task_queue,
      store: worker?.store,
      serve_url: api?.url,
      serve_key_file: api?.keyFile,
    });
    return;
  }
  print(
    fields({
      Temporal: address,
      'Temporal UI': ui_url,
      'Task queue': worker?.task_queue,
      'For hosts': `export TEMPORAL_ADDRESS=${address}`,
      'HTTP API': api?.url,
      'Its key': api && `export DELEGATE_SERVE_TOKEN=$(cat ${api.keyFile})`,
    }),
  );
  print('ready');
}
