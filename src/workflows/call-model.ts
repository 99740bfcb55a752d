import { DAY_SECONDS } from '../core/limits/limits.js';
import { type EntryOf, last } from '../core/stored/journal.js';
import { stepActivityId } from '../core/stored/names.js';
import { stepLabel } from '../core/text/ui-labels.js';
import { remote, timeoutFor } from './activities.js';
import type { Run } from './run.js';
import type { Allowance } from './tree-budget.js';

const LONGEST_FIRST_WAIT_MS = 7 * DAY_SECONDS * 1000;

/**
 * Returns no reply if the context had to be compacted first. The activity is told only which entries are new,
 * so history grows in step with the transcript.
 */
export async function callModel(
  run: Run,
  left: Pick<Allowance, 'tokens' | 'usd'>,
): Promise<EntryOf<'replied'> | undefined> {
  await run.noteWait();
  const { step, round, resolved, journal } = run;
  const previous = last(journal, 'replied');
  const delta = journal.entries
    .slice(previous ? journal.entries.lastIndexOf(previous) : 0)
    .map(({ id }) => id);
  const activity = remote(run, 'callModel', {
    summary: stepLabel(step, resolved.agent, previous),
    activityId: stepActivityId(step, round),
    ...(step === 1 && round === 1 && firstCallTimeouts(run)),
  });
  const entries = await run.record(
    activity({ step, entries: journal.entries.length, delta, tokens_left: left.tokens, usd_left: left.usd }),
  );
  return entries.find((entry) => entry.type === 'replied');
}

/** A run's clock starts when its first call gets a slot. The wait for that ends at a parent's deadline, or after a week. */
function firstCallTimeouts({ journal, deadline }: Run): object {
  const { parent } = journal.request;
  return {
    scheduleToCloseTimeout: parent
      ? timeoutFor(parent.deadline)
      : timeoutFor(deadline) + LONGEST_FIRST_WAIT_MS,
    startToCloseTimeout: timeoutFor(deadline),
  };
}
