import type { Client } from '@temporalio/client';
import { openClient, temporalSettings } from '../../client/temporal.js';
import { loadConfig, type LoadedConfig } from '../../worker/config/load-config.js';
import type { ConfigFlag, TemporalFlags } from '../flags.js';
import { findServer } from '../session.js';
import { type Check, check, skipped, type Verdict } from './check.js';
import { checkConfiguration, checkKeys, checkSandbox, checkStore } from './local-checks.js';
import { checkAttributes, checkRetention, checkRoster, checkServer, checkWorkers } from './server-checks.js';

/** Runs every check, in a fixed order. One that depends on a failed check is skipped, so each cause is reported once. */
export async function examine(flags: ConfigFlag & TemporalFlags): Promise<Check[]> {
  let config: LoadedConfig | undefined;
  const configuration = await check('configuration', async () => {
    config = await loadConfig({ file: flags.config, requireModel: false });
    return checkConfiguration(config);
  });
  const local = (name: string, judge: (config: LoadedConfig) => Verdict | Promise<Verdict>): Promise<Check> =>
    check(name, () => (config ? judge(config) : skipped('Fix the configuration first.')));

  const [temporal, keys, store, sandbox] = await Promise.all([
    examineTemporal(flags, config),
    local('keys', checkKeys),
    local('store', checkStore),
    local('sandbox', checkSandbox),
  ]);
  return [configuration, ...temporal, keys, store, sandbox].map(({ messages, ...rest }) => ({
    ...rest,
    messages: messages.map((message) => config?.secrets.redact(message) ?? message),
  }));
}

async function examineTemporal(flags: TemporalFlags, config: LoadedConfig | undefined): Promise<Check[]> {
  let opened: { client: Client; taskQueue: string } | undefined;
  const server = await check('server', async () => {
    const { options } = await findServer(flags);
    const settings = temporalSettings({ ...options, dataConverter: config?.dataConverter });
    opened = { client: openClient(settings), taskQueue: settings.taskQueue };
    return checkServer(opened.client, settings.connection.address ?? '');
  });
  const remote = (
    name: string,
    judge: (client: Client, taskQueue: string) => Promise<Verdict>,
  ): Promise<Check> =>
    check(name, () =>
      opened && server.status === 'ok'
        ? judge(opened.client, opened.taskQueue)
        : skipped('Fix the connection to the server first.'),
    );

  const checks = await Promise.all([
    remote('attributes', checkAttributes),
    remote('retention', checkRetention),
    remote('workers', checkWorkers),
    remote('roster', (client, taskQueue) => checkRoster(client, taskQueue, config)),
  ]);
  await opened?.client.connection.close();
  return [server, ...checks];
}
