import type { DelegationRequest } from './request.js';

/** Whose files a delegation works on: the hashes of its tenant and its chat. */
export interface FileOwner {
  tenant: string;
  chat: string;
  /** Set when release 0.1 started the run. That host looks for the run's files among those that have no owner. */
  ownerless?: true;
}

export function fileOwner({ keys, owns_files }: Pick<DelegationRequest, 'keys' | 'owns_files'>): FileOwner {
  return { tenant: keys.tenant, chat: keys.chat, ...(!owns_files && { ownerless: true }) };
}
