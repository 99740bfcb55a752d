import type { Journal } from '../stored/journal.js';

/** The journal without the steps before its last: enough to tell the agent, that step's calls and the ending. */
export function lastStep(journal: Journal): Journal {
  const from = journal.entries.findLastIndex((entry) => entry.type === 'replied');
  const entries = journal.entries.filter((entry, index) => index >= from || entry.type === 'resolved');
  return { ...journal, entries };
}
