import {
  ApplicationFailure,
  CancellationScope,
  condition,
  upsertSearchAttributes,
} from '@temporalio/workflow';
import { SEARCH_ATTRIBUTES } from '../core/stored/names.js';
import type { Refused } from '../core/stored/request.js';
import { local } from './activities.js';
import { throwIfCancelled } from './cancellation.js';
import type { Run } from './run.js';

/** Fixes the agent's definition, its limits and its files for the whole run, or refuses the request. */
export async function resolve(run: Run): Promise<Refused | undefined> {
  const { request } = run.journal;
  if (!request.refused) await awaitInheritance(run);

  // A refusal that the host has been told of stands, even against a cancel.
  const scope = new CancellationScope({ cancellable: !request.refused });
  const [entry] = await scope.run(() => run.record(local('resolve the agent').resolveAgent(request)));
  if (entry.type === 'refused') return entry;
  upsertSearchAttributes([
    { key: { name: SEARCH_ATTRIBUTES.target, type: 'KEYWORD' }, value: entry.agent.name },
  ]);
  return undefined;
}

async function awaitInheritance(run: Run): Promise<void> {
  throwIfCancelled();
  const chunks = run.journal.request.continues?.chunks ?? 0;
  const complete = (): boolean => run.inherited.size >= chunks;
  if (complete() || (await condition(complete, '5 minutes'))) return;
  throw ApplicationFailure.nonRetryable(
    'The host stopped before it had sent the transcript to continue from.',
  );
}
