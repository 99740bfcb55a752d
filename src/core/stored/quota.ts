/** What a delegation and its tenant's ledger tell each other. None of it holds a name or any user's text. */
import type { Failure } from '../errors.js';

export const LEDGER_ASK = 'ask';
export const LEDGER_LEAVE = 'leave';
export const LEDGER_QUERY = 'ledger';
export const NOTICE_SIGNAL = 'quota';

/** A tenant's limits. An absent one does not apply. */
export interface Quota {
  max_running?: number | undefined;
  max_running_per_chat?: number | undefined;
  max_queued?: number | undefined;
  tokens_per_day?: number | undefined;
  usd_per_day?: number | undefined;
}

/** A tenant's quota as it is now, or why that is not known. It neither throws nor hangs. */
export type QuotaSource = (tenantId: string) => Promise<{ quota: Quota } | { fault: string }>;

export interface Spend {
  tokens: number;
  usd: number;
}

/** How much more may be spent without asking again. An absent amount has no limit. */
export type Lease = Partial<Spend>;

/** A root's first request to the ledger. Its ID is that of the run. With `lease`, it was admitted at once. */
export interface Ticket {
  run_id: string;
  lease?: Lease;
}

/** Asks for a place if the run has none, and for a new lease. It gives back the old lease. */
export interface PlaceRequest {
  /** Each answer repeats it. */
  id: string;
  /** Counts a run's requests, so that a late copy of an earlier one is ignored. */
  serial: number;
  delegation_id: string;
  run_id: string;
  /** The start of the chat's hash. */
  chat: string;
  created_at: string;
  /** By the run's whole tree, so far. */
  spent: Spend;
  /** The part of `spent` that the run has reported before. It matters to a ledger that has no account of the run. */
  reported: Spend;
  /** It has had a place before, so it goes ahead of newcomers. */
  returning?: true;
  /** It only gives back its lease, and expects no answer. */
  wants_nothing?: true;
  /** As a worker has just read it. */
  quota?: Quota;
}

/** Gives up a run's place and its lease. */
export interface Leaving {
  run_id: string;
  /** Absent when it is not known, or when the run never had a place. */
  spent?: Spend;
}

/** What the ledger tells a run about the request `id`. */
export type Notice = { id: string; delegation_id: string; run_id: string } & (
  { kind: 'granted'; lease: Lease } | { kind: 'refused'; failure: Failure } | { kind: 'recalled' }
);
