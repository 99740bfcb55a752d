import { first, type Journal } from '../stored/journal.js';

/** The journal without the steps before its last. It still has the agent, the last step's calls and the ending. */
export function lastStep(journal: Journal): Journal {
  const from = journal.entries.findLastIndex((entry) => entry.type === 'replied');
  if (from === -1) return journal;
  const resolved = first(journal, 'resolved');
  return { ...journal, entries: [...(resolved ? [resolved] : []), ...journal.entries.slice(from)] };
}
