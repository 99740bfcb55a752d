import { type EntryOf, last } from '../core/stored/journal.js';
import { stepActivityId } from '../core/stored/names.js';
import { stepLabel } from '../core/text/ui-labels.js';
import { remote } from './activities.js';
import type { Run } from './run.js';

/** The activity is told only which entries are new, so history grows in step with the transcript. */
export async function callModel(run: Run, tokensLeft: number): Promise<EntryOf<'replied'>> {
  const { step, resolved, journal } = run;
  const previous = last(journal, 'replied');
  const delta = journal.entries
    .slice(previous ? journal.entries.lastIndexOf(previous) : 0)
    .map(({ id }) => id);
  const summary = stepLabel(step, resolved.agent, previous);
  const activities = remote(resolved, { summary, activityId: stepActivityId(step) });
  const [reply] = await run.record(
    activities.callModel({ step, entries: journal.entries.length, delta, tokens_left: tokensLeft }),
  );
  return reply;
}
