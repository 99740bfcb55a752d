import type { PlaceRequest } from '../stored/quota.js';
import type { DelegationRequest } from '../stored/request.js';

/** What the ledger keeps of a delegation's request: enough to order it, and to count it towards its chat. */
export function placeInLine({
  keys,
  created_at,
}: DelegationRequest): Pick<PlaceRequest, 'chat' | 'created_at'> {
  return { chat: keys.chat.slice(0, 16), created_at };
}
