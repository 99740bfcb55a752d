import { type EntryOf, last } from '../core/journal.js';
import { stepLabel } from '../core/labels.js';
import { stepActivityId } from '../core/names.js';
import { remote } from './activities.js';
import type { Turn } from './turn.js';

/** The activity is told only which entries are new, so history grows in step with the transcript. */
export async function callModel(turn: Turn, tokensLeft: number): Promise<EntryOf<'replied'>> {
  const { step, resolved, journal } = turn;
  const previous = last(journal, 'replied');
  const delta = journal.entries
    .slice(previous ? journal.entries.lastIndexOf(previous) : 0)
    .map(({ id }) => id);
  const summary = stepLabel(step, resolved.agent, previous);
  const activities = remote(resolved, { summary, activityId: stepActivityId(step) });
  const [reply] = await turn.run.record(
    activities.callModel({ step, entries: journal.entries.length, delta, tokens_left: tokensLeft }),
  );
  return reply;
}
