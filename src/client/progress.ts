import { toRequests } from '../core/fold/requests.js';
import { isFirstParty } from '../core/fold/state.js';
import type { DelegateEvent } from '../core/public-data.js';
import type { Journal } from '../core/stored/journal.js';
import { eventLine } from '../core/text/event-line.js';
import { preview } from '../core/text/text.js';
import type { Caller } from './caller.js';
import type { ProgressReport } from './types.js';
import { watchJournal } from './watch.js';

const TEXT_CHARS = 200;

/** Yields a report for each event that has a line to show, and for each piece of text. */
export async function* reportProgress(
  caller: Caller,
  id: string,
  signal: AbortSignal,
): AsyncGenerator<ProgressReport, void> {
  for await (const { event, journal } of watchJournal(caller, id, { text: true, signal })) {
    const message = event.type === 'subagent_text' ? textLine(event) : eventLine(event);
    // A preview has its own `first_party`, because it can be ahead of the journal.
    const first_party = event.first_party !== false && isTreeFirstParty(journal);
    if (message) yield { delegation_id: event.delegation_id, message, first_party };
  }
}

function textLine({ text }: DelegateEvent): string {
  return `Writing: ${preview(String(text), TEXT_CHARS)}`;
}

/** A descendant's request reaches the journal before its taint does. */
function isTreeFirstParty(journal: Journal): boolean {
  const requests = [...toRequests(journal).values()];
  return isFirstParty(journal) && requests.every(({ requested }) => requested.request.first_party);
}
