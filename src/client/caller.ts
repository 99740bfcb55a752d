import type { Client } from '@temporalio/client';
import { DelegateError } from '../core/errors.js';
import type { Scope } from '../core/scope.js';
import type { ScopeKeys } from '../core/stored/request.js';
import type { StoreRoot } from '../store/store.js';
import type { Bursts } from './bursts.js';
import type { EndingWatcher } from './ending-watcher.js';
import type { JournalFeeds } from './journal-feeds.js';
import type { RecentRows } from './recent-rows.js';
import type { RosterCache } from './roster-cache.js';

/** What one `connect` shares among its chats. */
export interface Host {
  client: Client;
  taskQueue: string;
  idSecret: string | undefined;
  recentRows: RecentRows;
  bursts: Bursts;
  endings: EndingWatcher;
  journals: () => Promise<JournalFeeds>;
  rosters: RosterCache;
  hasStore: boolean;
  /** Throws `not_configured` when the host has none. */
  store(): Promise<StoreRoot>;
  /** Fires on `close`, which ends open waits. */
  closed: AbortSignal;
}

/** A host, as one scope sees it. */
export interface Caller extends Host {
  scope: Scope;
  keys: ScopeKeys;
}

export function hasChat({ scope }: Caller): boolean {
  return (scope.chatId ?? '').trim() !== '';
}

/** Throws if the scope has no chat. Falling back to a wider scope would expose other chats' delegations. */
export function requireChat(caller: Caller): string {
  if (hasChat(caller)) return caller.scope.chatId ?? '';
  throw new DelegateError(
    'no_chat',
    'This operation needs a chat, and the scope has none. Pass a chatId to scope().',
  );
}

export const ARCHIVE_NEEDS_STORE =
  'The workers keep an archive, and this host has no store to reach it. Pass `store` to connect(), or set DELEGATE_STORE.';

/** Whether the workers currently write to the archive. Anything already in the archive is read either way. */
export async function isArchiving({ rosters }: Host): Promise<boolean> {
  return (await rosters.recent())?.archive === true;
}

/**
 * Returns a sentence to add to a `not_found` error if the delegation may be in an archive that this host cannot
 * read.
 */
export async function archiveAdvice(host: Host): Promise<string> {
  const isUnread = !host.hasStore && (await isArchiving(host).catch(() => false));
  return isUnread ? ` ${ARCHIVE_NEEDS_STORE}` : '';
}
