import { CancellationScope, proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../activities/index.js';
import { activityName } from '../core/stored/format.js';
import type { Entry, PathsLeft } from '../core/stored/journal.js';
import type { Run } from './run.js';

const SUMMARIES = { listSeeded: 'list the shared files', listChanges: 'list the changed files' };

/**
 * Copies the rest of a list that was too long for an activity's `result` into the journal, even after a cancel.
 * The results of local activities would all travel in one message, so these are regular ones.
 */
export async function listRest(run: Run, name: keyof typeof SUMMARIES, result: Entry[]): Promise<void> {
  const left = leftBy(result.at(-1));
  if (!left) return;
  const activities = proxyActivities({
    summary: SUMMARIES[name],
    startToCloseTimeout: '1 minute',
    retry: { initialInterval: '250 ms', maximumInterval: '30 seconds', maximumAttempts: 25 },
  });
  const list = activities[activityName(name, 2)] as Activities[typeof name];
  await listRest(
    run,
    name,
    await CancellationScope.nonCancellable(() => run.record(list({ ...left, owner: run.owner }))),
  );
}

function leftBy(entry: Entry | undefined): PathsLeft | undefined {
  return entry && 'left' in entry ? entry.left : undefined;
}
