import { readDelegationId } from '../core/arguments/delegation-id.js';
import { DelegateError } from '../core/errors.js';
import { quote } from '../core/text/text.js';
import { archiveAdvice, type Caller, hasChat, requireChat } from './caller.js';
import { NotFoundError } from './chat-access.js';
import { listChat } from './list.js';
import { locate, type Located } from './located.js';
import { suggestIds } from './suggest-ids.js';

/** Reading takes the tenant, the calling agent and the exact UUID. Acting takes the origin chat too. */
export type Reach = 'read' | 'act';

const LOOK_BACK_ROWS = 200;

/** The delegation that an ID names, if it is in the caller's reach. Every kind of miss looks the same. */
export async function find(caller: Caller, sent: unknown, reach: Reach): Promise<Located> {
  if (typeof sent !== 'string') {
    throw new DelegateError('invalid_argument', 'The delegation’s ID must be a string. Use list to find it.');
  }
  if (reach === 'act') requireChat(caller);
  const id = readDelegationId(sent);
  const located =
    id === undefined ? undefined : ((await locate(caller.client, id)) ?? (await inArchive(caller, id)));
  if (!located || !inReach(caller, located, reach)) throw await notFound(caller, sent);
  caller.recentRows.saw(located);
  return located;
}

export function inReach({ keys }: Caller, { memo }: Located, reach: Reach): boolean {
  return reach === 'read' ? memo.owner_key === keys.owner : memo.chat_key === keys.chat;
}

async function inArchive(caller: Caller, id: string): Promise<Located | undefined> {
  if (!caller.hasStore) return undefined;
  return (await import('./archive/read-archive.js')).locateArchived(caller, id, caller.keys.tenant);
}

async function notFound(caller: Caller, sent: string): Promise<NotFoundError> {
  // The miss is the answer. Suggestions are a courtesy, which a rate limit on lists must not turn into an outage.
  const listed = hasChat(caller)
    ? await listChat(caller, { limit: LOOK_BACK_ROWS }).catch(() => undefined)
    : undefined;
  const rows = (listed?.page ?? []).map((located) => ({ delegation_id: located.row.delegation_id, located }));
  const nearest = suggestIds(sent, rows).map(({ located }) => located);
  const advice =
    nearest.length > 0
      ? 'If you meant one of the suggestions, call again with its exact ID; or use list.'
      : 'Check the ID, or use list.';
  return new NotFoundError(
    `No delegation ${quote(sent)} is in reach. ${advice}${await archiveAdvice(caller)}`,
    nearest.map(({ row }) => row),
    nearest.some(({ memo }) => memo.tainted),
  );
}
