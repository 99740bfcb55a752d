import { setMaxListeners } from 'node:events';
import { type Client, Connection, type ConnectionOptions } from '@temporalio/client';
import { DelegateError } from '../core/errors.js';
import type { StoreRoot } from '../store/store.js';
import { usesTls } from '../temporal/sdk-internals.js';
import { Bursts } from './bursts.js';
import type { Host } from './caller.js';
import { EndingWatcher } from './ending-watcher.js';
import type { JournalFeeds } from './journal-feeds.js';
import { PollBudget } from './poll-budget.js';
import { RecentRows } from './recent-rows.js';
import { rosterCache } from './roster-cache.js';
import { openClient, type TemporalSettings, temporalSettings, variable } from './temporal.js';
import type { ConnectOptions } from './types.js';

export interface OpenHost extends Host {
  /** For the second connection that `onResult` polls on. */
  pollingSettings(): TemporalSettings;
  close(): Promise<void>;
}

export function openHost(options: ConnectOptions): OpenHost {
  const own = options.client;
  const settings = temporalSettings(options);
  const client = own ?? openClient(settings);
  const location = options.store ?? variable('DELEGATE_STORE');
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const polls = new PollBudget();
  let journals: Promise<JournalFeeds> | undefined;
  let store: Promise<StoreRoot> | undefined;

  return {
    client,
    pollingSettings: () => (own ? settingsLike(own, settings.taskQueue) : settings),
    taskQueue: settings.taskQueue,
    idSecret: options.idSecret ?? variable('DELEGATE_ID_SECRET'),
    recentRows: new RecentRows(),
    bursts: new Bursts(),
    endings: new EndingWatcher(client, polls),
    journals: () =>
      (journals ??= import('./journal-feeds.js').then(
        ({ JournalFeeds }) => new JournalFeeds(client, polls, closing.signal),
      )),
    rosters: rosterCache(client, settings.taskQueue),
    closed: closing.signal,
    hasStore: location !== undefined,
    async store() {
      if (location === undefined) {
        const advice =
          'Pass `store` to connect(), or set DELEGATE_STORE, to the folder or bucket that the workers use.';
        throw new DelegateError('not_configured', `Files need a store, and this host has none. ${advice}`);
      }
      return (store ??= import('../store/open-store.js').then(({ openStore }) => openStore(location)));
    },
    async close() {
      if (closing.signal.aborted) return;
      closing.abort();
      (await store?.catch(() => undefined))?.close();
      if (!own) await client.connection.close();
    },
  };
}

/**
 * A client exposes its address and headers, but not its certificates or API key, so those come from the environment.
 */
function settingsLike(
  { connection, options: { namespace, dataConverter } }: Client,
  taskQueue: string,
): TemporalSettings {
  const { address, credentials, metadata } =
    connection instanceof Connection ? connection.options : ({} as ConnectionOptions);
  const settings = temporalSettings({ address, namespace, dataConverter, taskQueue });
  if (usesTls(credentials) && !settings.connection.tls) {
    const advice = 'Set TEMPORAL_API_KEY or the TEMPORAL_TLS* variables to what the client uses.';
    throw new DelegateError(
      'not_configured',
      `onResult and onRequest cannot take TLS settings from your client. ${advice}`,
    );
  }
  const headers = Object.entries(metadata ?? {}).filter(
    (header): header is [string, string] => typeof header[1] === 'string' && !header[0].startsWith('client-'),
  );
  settings.connection.metadata = { ...settings.connection.metadata, ...Object.fromEntries(headers) };
  return settings;
}
