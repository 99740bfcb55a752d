import { z } from 'zod';
import { DelegateError } from '../core/errors.js';
import { parseJson } from '../core/text/json.js';
import { toIsoTime } from '../history/events.js';
import type { Located } from './located.js';

/**
 * A position in a list. Cursors hold this instead of Temporal's page token, so that rows merged in from memory push
 * no row off a page.
 */
export interface Place {
  open: boolean;
  time: number;
  id: string;
}

const cursorSchema = z.tuple([z.boolean(), z.number().int().nonnegative(), z.string()]);

export function placeOf({ open, time, execution }: Located): Place {
  return { open, time, id: execution.workflowId };
}

/** Temporal's own order: open ones by latest start, then closed ones by latest close. */
export function comparePlaces(a: Place, b: Place): number {
  return Number(b.open) - Number(a.open) || b.time - a.time || Number(a.id > b.id) - Number(a.id < b.id);
}

/** Returns a filter for the rows after a position. It includes one extra millisecond, because databases round times. */
export function filterAfter({ open, time }: Place): string {
  const limit = toIsoTime(time + 1000);
  return open
    ? `(ExecutionStatus != 'Running' OR StartTime <= '${limit}')`
    : `(ExecutionStatus != 'Running' AND CloseTime <= '${limit}')`;
}

export function toCursor({ open, time, id }: Place): string {
  return Buffer.from(JSON.stringify([open, time, id])).toString('base64url');
}

export function fromCursor(cursor: string): Place {
  const parsed = cursorSchema.safeParse(parseJson(Buffer.from(cursor, 'base64url').toString()));
  if (!parsed.success) {
    throw new DelegateError(
      'invalid_argument',
      'The cursor is not valid. Pass next_cursor unchanged, or leave it out.',
    );
  }
  const [open, time, id] = parsed.data;
  return { open, time, id };
}
