import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { LOOPBACK, SERVE_PORT } from '../../server/ports.js';
import { interruption, whenAborted } from '../exit.js';
import type { ConfigFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, filled, port, temporalOptions } from '../flags.js';
import { fields } from '../output/layout.js';
import { print } from '../output/terminal.js';

interface ServeFlags extends ConfigFlag, TemporalFlags {
  host: string;
  port: number;
}

export function addServe(program: Command): void {
  const command = program
    .command('serve')
    .description('serve the HTTP API and MCP, and post to webhooks; prints "ready" once it listens')
    .option('--host <address>', 'where to listen', filled, LOOPBACK)
    .option('--port <port>', '0 for any free one', port, SERVE_PORT);
  addOptions(command, [configOption(), ...temporalOptions()]).action(serve);
}

async function serve(flags: ServeFlags): Promise<void> {
  // Streams live long and their polls leave garbage, so V8 would let the heap grow to four times what is in use.
  setFlagsFromString('--heap-growing-percent=50');
  const { prepareHttpApi } = await import('../http-api.js');
  const { findTarget } = await import('../session.js');
  const start = await prepareHttpApi(flags.config);
  // Leave out `port`, which would otherwise be used as the Temporal port of a `dev` that this command starts.
  const { host, port, ...others } = flags;
  const { options } = await findTarget(others, { worker: true, store: true });
  const interrupted = interruption();
  const api = await start(options, host, port);
  print(fields({ 'HTTP API': api.url }));
  print('ready');
  await whenAborted(interrupted);
  await api.close();
}
