/** Opens a connection from a command's flags. This file loads the Temporal client, so commands import it lazily. */
import { existsSync } from 'node:fs';
import { temporalIsConfigured, temporalSettings, variable } from '../client/temporal.js';
import type { TemporalOptions } from '../client/types.js';
import { DelegateError } from '../core/errors.js';
import type { Chat, Delegates } from '../frontends/library/api.js';
import { connect } from '../index.js';
import { configuredDataConverter } from '../worker/config/data-converter.js';
import { configuredStore, namedStore } from '../worker/config/store-entry.js';
import type { DevStatus } from './dev/control.js';
import { askDev } from './dev/control.js';
import { DATABASE } from './dev/folder.js';
import { forgetTemporalSettings } from './environment.js';
import type { ChatFlags, ConfigFlag, JsonFlag, TemporalFlags } from './flags.js';
import { scopeOf } from './flags.js';
import { note, print, printJson } from './output/terminal.js';
import type { UiLinks } from './output/ui-links.js';
import { uiLinks } from './output/ui-links.js';

export interface Needs {
  /** Where no Temporal is configured, start or reuse this folder's `dev`. */
  worker?: boolean;
  /**
   * The command reads or writes files, so it must know the workers' store. With `named`, the default folder is not
   * used.
   */
  store?: boolean | 'named';
}

export interface Target {
  options: TemporalOptions & { namespace: string; store?: string };
  /** Set when the server is this folder's own. */
  dev: DevStatus | undefined;
  /** Absent for an outside server, unless `DELEGATE_UI_URL` says where its UI is. */
  links: UiLinks | undefined;
}

export interface Session extends Target {
  delegates: Delegates;
}

export interface ChatSession extends Session {
  chat: Chat;
}

/** Finds the server, and loads the configuration's `dataConverter`. */
export async function findTarget(flags: TemporalFlags & ConfigFlag, needs: Needs = {}): Promise<Target> {
  const target = await findServer(flags, needs);
  return {
    ...target,
    options: { ...target.options, dataConverter: await configuredDataConverter(flags.config) },
  };
}

/** The server is, in this order: `--address`, the `TEMPORAL_*` settings, this folder's `dev`, Temporal's default. */
export async function findServer(flags: TemporalFlags & ConfigFlag, needs: Needs = {}): Promise<Target> {
  const isNamed = flags.address !== undefined || temporalIsConfigured();
  const own = isNamed ? undefined : await folderDev(flags, needs);
  if (own) forgetTemporalSettings(process.env);
  const { connection, namespace } = temporalSettings({
    address: own?.address ?? flags.address,
    namespace: flags.namespace,
  });
  const { address } = connection;
  const dev = own ?? (await devAt(address));

  // A background `dev` has just chosen the queue whose worker has this command's configuration.
  const chosen = needs.worker && own?.background ? own.worker?.task_queue : undefined;
  const taskQueue = chosen ?? flags.taskQueue ?? variable('DELEGATE_TASK_QUEUE') ?? dev?.worker?.task_queue;
  const store = dev?.worker?.store ?? (await storeOfConfig(flags.config, needs));
  const uiUrl = dev?.ui_url ?? process.env.DELEGATE_UI_URL;
  return {
    options: { address, namespace, taskQueue, store },
    dev,
    links: uiUrl ? uiLinks(uiUrl, namespace) : undefined,
  };
}

export async function withSession<Result>(
  flags: TemporalFlags & ConfigFlag,
  needs: Needs,
  use: (session: Session) => Promise<Result>,
): Promise<Result> {
  const target = await findTarget(flags, needs);
  const delegates = await connect(target.options);
  try {
    return await use({ ...target, delegates });
  } finally {
    await delegates.close();
  }
}

export async function withChat<Result>(
  flags: ChatFlags,
  needs: Needs,
  use: (session: ChatSession) => Promise<Result>,
): Promise<Result> {
  if (flags.chat.trim() === '') {
    throw new DelegateError('no_chat', '--chat is empty. Name a chat, or leave it out.');
  }
  return withSession(flags, needs, (session) =>
    use({ ...session, chat: session.delegates.scope(scopeOf(flags)) }),
  );
}

/** Prints a result: the library's `value` with `--json`, and otherwise `text`. */
export function show(
  flags: JsonFlag,
  result: { value: unknown; text: string; link: string | undefined },
): void {
  if (flags.json) printJson(result.value);
  else print(result.text);
  if (result.link === undefined) return;
  if (flags.json) note(`Temporal UI: ${result.link}`, 'dim');
  else print(`\nTemporal UI: ${result.link}`, 'dim');
}

async function folderDev(flags: TemporalFlags & ConfigFlag, needs: Needs): Promise<DevStatus | undefined> {
  if (needs.worker) {
    const { ensureDev } = await import('./dev/ensure-dev.js');
    return ensureDev(flags);
  }
  const dev = await askDev({ type: 'status' });
  if (dev || !existsSync(DATABASE)) return dev;
  throw new DelegateError(
    'unavailable',
    "This folder's dev server is not running. Start it with `delegate dev` (its delegations are kept), or name another server with TEMPORAL_ADDRESS.",
  );
}

/** A server that was named may still be this folder's own. */
async function devAt(address = ''): Promise<DevStatus | undefined> {
  const dev = await askDev({ type: 'status' }).catch(() => undefined);
  return dev?.address === address.replace(/^localhost:/, '127.0.0.1:') ? dev : undefined;
}

/** Any command may read the archive, but a mistake in the store's entry stops only those that move files. */
async function storeOfConfig(file: string | undefined, needs: Needs): Promise<string | undefined> {
  if (needs.store === true) return configuredStore({ file });
  return namedStore({ file }).catch((error: unknown) => {
    if (needs.store) throw error;
    return undefined;
  });
}
