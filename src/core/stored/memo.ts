import { head, preview } from '../text/text.js';
import { FIRST_FORMAT } from './format.js';
import type { DelegationRequest } from './request.js';

/** What a scope check and a `list` row need, so that neither reads a history. Later formats only add to it. */
export interface Memo {
  format: number;
  owner_key: string;
  chat_key: string;
  target_agent_id: string;
  task_preview: string;
  created_at: string;
  tainted: boolean;
  refused: boolean;
  notify: boolean;
  attended?: true;
  /** Of a start with an idempotency key: a hash of all that was asked for. */
  fingerprint?: string;
}

export const MEMO_KEY = 'delegate';

export function toMemo(request: DelegationRequest): Memo {
  return {
    format: FIRST_FORMAT,
    owner_key: request.keys.owner,
    chat_key: request.keys.chat,
    target_agent_id: head(request.refused?.agent?.name ?? request.target_agent_id, 200),
    task_preview: preview(request.task, 120),
    created_at: request.created_at,
    tainted: request.tainted,
    refused: request.refused !== undefined,
    notify: request.notify !== undefined,
    ...(request.attended && { attended: true }),
  };
}
