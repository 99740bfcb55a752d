import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';
import { DelegateError } from '../core/errors.js';
import type { Store } from '../store/store.js';
import type { Host } from './caller.js';
import { Sightings } from './sightings.js';
import { openClient, type TemporalSettings, temporalSettings, variable } from './temporal.js';
import type { ConnectOptions, TemporalOptions } from './types.js';

export interface OpenHost extends Host {
  settings: TemporalSettings;
  close(): Promise<void>;
}

export function openHost(options: ConnectOptions): OpenHost {
  const own = options.client;
  const settings = temporalSettings({ ...options, ...(own && settingsOf(own)) });
  const client = own ?? openClient(settings);
  const location = options.store ?? variable('DELEGATE_STORE');
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  let store: Promise<Store> | undefined;

  return {
    client,
    settings,
    taskQueue: settings.taskQueue,
    idSecret: options.idSecret ?? variable('DELEGATE_ID_SECRET'),
    sightings: new Sightings(),
    closed: closing.signal,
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

/** A host's own client decides where Temporal is, also for the connection that `onResult` makes. */
function settingsOf({ connection, options: { namespace, dataConverter } }: Client): TemporalOptions {
  const { options } = connection as { options?: { address?: string } };
  return { address: options?.address, namespace, dataConverter };
}
