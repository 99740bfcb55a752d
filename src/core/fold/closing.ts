import { KIB, PAYLOAD_BYTES } from '../limits/limits.js';
import type { DelegateRecord, Delegation } from '../public-data.js';
import { FIRST_FORMAT } from '../stored/format.js';
import type { Journal } from '../stored/journal.js';
import { jsonBytes } from '../text/text.js';
import { type StoredDelegation, toDelegation, toStoredDelegation } from './delegation.js';
import { toRecord } from './record.js';

export interface Outcome {
  delegation: Delegation;
  record: DelegateRecord;
}

export interface StoredOutcome {
  delegation: StoredDelegation;
  record: DelegateRecord;
}

/**
 * A workflow's result, or its failure's details. With it, reading a finished delegation needs only the last event.
 */
export interface Closing extends Partial<StoredOutcome> {
  format: number;
}

/** A child's closing is copied into its parent's history, by up to a reply's worth of children at once. */
const CHILD_BYTES = 64 * KIB;

export function toOutcome(journal: Journal): Outcome {
  return { delegation: toDelegation(journal), record: toRecord(journal) };
}

/** An outcome too large for a payload is left out, and readers fold the history instead. */
export function toClosing(journal: Journal): Closing {
  const outcome = { delegation: toStoredDelegation(journal), record: toRecord(journal) };
  const fits = jsonBytes(outcome) <= (journal.request.parent ? CHILD_BYTES : PAYLOAD_BYTES);
  return fits ? { format: FIRST_FORMAT, ...outcome } : { format: FIRST_FORMAT };
}
