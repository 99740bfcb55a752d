import type { Client } from '@temporalio/client';
import { toOutcome } from '../core/fold/closing.js';
import { isFinished, toDelegation } from '../core/fold/delegation.js';
import { isAnswerable } from '../core/fold/requests.js';
import { toScope } from '../core/scope.js';
import type { Archived } from '../core/stored/archived.js';
import { deliveryId } from '../core/stored/names.js';
import { readJournal } from '../history/read.js';
import { archiveAdvice, type Host } from './caller.js';
import { locate } from './located.js';
import type { RequestHandler, ResultHandler } from './types.js';

/** Gives a delegation's ending to the host's handler. It throws if the delivery must be tried again. */
export async function handOver(host: Host, id: string, seen: boolean, handler: ResultHandler): Promise<void> {
  const { journal, run_id, was_reset } = await readLatestRun(host, id);
  const outcome = toOutcome(journal);
  // A reset, or an operator who cancels the delivery workflow, starts the delivery before the delegation has ended.
  if (!isFinished(outcome.delegation)) throw new Error('The delegation has not finished yet.');

  // The ending of a run that was reset is a new one, which a host must not drop as a duplicate.
  const delivery_id = was_reset && run_id ? `${deliveryId(id)}:${run_id}` : deliveryId(id);
  const { scope, metadata } = journal.request;
  await handler({ delivery_id, scope: toScope(scope), metadata, seen, ...outcome });

  const latest = (await locate(host.client, id))?.execution.runId ?? run_id;
  if (latest !== run_id) throw new Error('The delegation was reset meanwhile.');
}

/** A delivery may be tried for longer than Temporal keeps its delegation. */
async function readLatestRun(
  host: Host,
  id: string,
): Promise<Pick<Archived, 'journal' | 'run_id' | 'was_reset'>> {
  const located = await locate(host.client, id);
  if (located) {
    const { execution, wasReset } = located;
    return {
      journal: await readJournal(host.client, execution),
      run_id: execution.runId,
      was_reset: wasReset,
    };
  }
  const found = await (await import('./archive/read-archive.js')).locateArchived(host, id);
  if (found) return found.archived;
  throw new Error(
    `The delegation is past its retention, and was not found in an archive.${await archiveAdvice(host)}`,
  );
}

/** Gives a request to the host's handler, unless it has ended meanwhile and nobody needs to hear of it. */
export async function handOverRequest(
  client: Client,
  workflowId: string,
  requestId: string,
  handler: RequestHandler,
): Promise<void> {
  const journal = await readJournal(client, { workflowId });
  const delegation = toDelegation(journal);
  const request = delegation.requests.find(({ request_id }) => request_id === requestId);
  if (!request || !isAnswerable(request, Date.now())) return;
  const { scope, metadata } = journal.request;
  await handler({ request, scope: toScope(scope), metadata, delegation });
}
