import { CancellationScope } from '@temporalio/workflow';
import type { Entry, PathsLeft } from '../core/stored/journal.js';
import { activityIn } from './activities.js';
import type { Run } from './run.js';

const SUMMARIES = { listSeeded: 'list the shared files', listChanges: 'list the changed files' };

/**
 * Copies the rest of a list of paths that was too long for one activity's `result` into the journal, even after a
 * cancel. It uses regular activities, because the results of local ones would all be sent to Temporal in one
 * message.
 */
export async function listRest(run: Run, name: keyof typeof SUMMARIES, result: Entry[]): Promise<void> {
  const left = leftBy(result.at(-1));
  if (!left) return;
  const list = activityIn(2, name, {
    summary: SUMMARIES[name],
    startToCloseTimeout: '1 minute',
    retry: { initialInterval: '250 ms', maximumInterval: '30 seconds', maximumAttempts: 25 },
  });
  await listRest(
    run,
    name,
    await CancellationScope.nonCancellable(() => run.record(list({ ...left, owner: run.owner }))),
  );
}

function leftBy(entry: Entry | undefined): PathsLeft | undefined {
  return entry && 'left' in entry ? entry.left : undefined;
}
