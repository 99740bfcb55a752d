/** Running a call in one of the worker's slots, and estimating what each kind of call needs of it. */
import { activityInfo } from '@temporalio/activity';
import { deadlineOf, isModelRound } from '../core/fold/state.js';
import { KIB, MIB } from '../core/limits/limits.js';
import { handOn } from './hand-on.js';
import { type SizedJournal, sizeOf } from './journal-cache.js';
import type { ExternalCall } from './run-tool.js';
import type { WorkspaceBatch } from './run-workspace-tools.js';
import type { Need, Slots } from './slots.js';

/** What any call in flight takes: its activity, its socket and its stream. */
const CALL_BYTES = 64 * KIB;
/** A call's input is in memory several times over: as it was stored, as a request, and encoded. */
const COPIES = 4;
const DOWNLOAD_BYTES = 5 * MIB;
const DELAY_MS = { least: 500, most: 30_000 };

interface CallNeed extends Need {
  /** When the call stops waiting for a slot. */
  deadline: string | undefined;
}

/**
 * Runs `work` in a slot. If none is free, the task is handed on, with a delay that grows with the time it has
 * waited.
 */
export async function inSlot<Result>(
  slots: Slots,
  need: CallNeed,
  work: () => Promise<Result>,
): Promise<Result> {
  const { isLocal, scheduledTimestampMs } = activityInfo();
  const timeLeft = need.deadline === undefined ? Infinity : Date.parse(need.deadline) - Date.now();
  // The SDK limits local activities itself. A call that is past its deadline only reports that, and needs no slot.
  if (isLocal || timeLeft <= 0) return work();

  const hold = slots.take(need);
  if (!hold) {
    const delay = Math.max((Date.now() - scheduledTimestampMs) / 2, DELAY_MS.least);
    throw handOn('The worker had no slot for this call.', Math.min(delay, DELAY_MS.most, timeLeft));
  }
  try {
    return await work();
  } finally {
    slots.release(hold);
  }
}

export function modelNeed({ journal, size }: SizedJournal): CallNeed {
  const { scope, parent } = journal.request;
  // A run's own clock starts when its first call has a slot.
  const deadline = journal.entries.some(isModelRound) ? deadlineOf(journal) : parent?.deadline;
  return { tenant: scope.tenant_id, bytes: CALL_BYTES + COPIES * size, deadline };
}

export function toolNeed({ scope, args, downloads, deadline }: ExternalCall): CallNeed {
  const bytes = CALL_BYTES + COPIES * sizeOf(args) + (downloads ? DOWNLOAD_BYTES : 0);
  return { tenant: scope.tenant_id, bytes, deadline };
}

export function batchNeed({ tenant_id = '', calls, deadline }: WorkspaceBatch): CallNeed {
  return { tenant: tenant_id, bytes: CALL_BYTES + COPIES * sizeOf(calls), deadline };
}
