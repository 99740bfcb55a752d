import type { Client } from '@temporalio/client';
import { toOutcome } from '../core/fold/closing.js';
import { isFinished, toDelegation } from '../core/fold/delegation.js';
import { isAnswerable } from '../core/fold/requests.js';
import { toScope } from '../core/scope.js';
import { deliveryId } from '../core/stored/names.js';
import { readJournal } from '../history/read.js';
import { describe } from './located.js';
import type { RequestHandler, ResultHandler } from './types.js';

/** Gives a delegation's ending to the host's handler. It throws if the delivery must be tried again. */
export async function handOver(
  client: Client,
  workflowId: string,
  seen: boolean,
  handler: ResultHandler,
): Promise<void> {
  const latestRun = async () => {
    const info = (await describe(client, workflowId))?.workflowExecutionInfo;
    return { runId: info?.execution?.runId ?? undefined, firstRunId: info?.firstRunId };
  };
  const { runId, firstRunId } = await latestRun();
  const journal = await readJournal(client, { workflowId, runId });
  const outcome = toOutcome(journal);
  // A reset, or an operator who cancels the delivery workflow, starts the delivery before the delegation has ended.
  if (!isFinished(outcome.delegation)) throw new Error('The delegation has not finished yet.');

  // The ending of a run that was reset is a new one, which a host must not drop as a duplicate.
  const wasReset = firstRunId && runId && runId !== firstRunId;
  const delivery_id = wasReset ? `${deliveryId(workflowId)}:${runId}` : deliveryId(workflowId);
  const { scope, metadata } = journal.request;
  await handler({ delivery_id, scope: toScope(scope), metadata, seen, ...outcome });

  if (((await latestRun()).runId ?? runId) !== runId) throw new Error('The delegation was reset meanwhile.');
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
