import type { Client } from '@temporalio/client';
import { DelegateError } from '../core/errors.js';
import { isFinished, type StoredDelegation, toDelegation, withNewerFields } from '../core/fold/delegation.js';
import { toRecord } from '../core/fold/record.js';
import type { DelegateRecord, Delegation, Progress } from '../core/public-data.js';
import type { Archived } from '../core/stored/archived.js';
import type { Journal } from '../core/stored/journal.js';
import { deliveryId, SKIPPED_MEMO_KEY } from '../core/stored/names.js';
import { preview } from '../core/text/text.js';
import { type Execution, type HistoryEvent, toMicros } from '../history/events.js';
import { decode } from '../history/payloads.js';
import { readJournal, readOutcome, readRequest } from '../history/read.js';
import { ACTIVITY_SCHEDULED, REJECT_IF_CLOSED, WORKFLOW_STATUS } from '../temporal/enums.js';
import { rpc } from '../temporal/rpc.js';
import { describe, type Located, type PendingActivity } from './located.js';

/** With no worker up, a query would take 30 s to fail. */
const QUERY_DEADLINE_MS = 1000;

/** A closed delegation is read from its closing event; an open one from its history. */
export async function readDelegation(client: Client, located: Located): Promise<Delegation> {
  if (located.archived) return fromArchive(client, located.archived);
  if (!located.open) return readClosed(client, located.execution);
  const delegation = await readJournal(client, located.execution).then(toDelegation, async (error: unknown) =>
    withMetadata(
      client,
      withNewerFields(await queryIfNewer<StoredDelegation>(client, located, 'get', error)),
    ),
  );
  if (isFinished(delegation)) return located.memo.refused ? delegation : withDelivery(client, delegation);
  return {
    ...delegation,
    progress: await liveProgress(client, located, delegation.progress),
  };
}

/** `event` is the closing event, if the caller already has it. */
export async function readClosed(
  client: Client,
  execution: Execution,
  event?: HistoryEvent,
): Promise<Delegation> {
  const { delegation } = await readOutcome(client, execution, event);
  return withDelivery(client, await withMetadata(client, delegation));
}

export async function journalOf(client: Client, { archived, execution }: Located): Promise<Journal> {
  return archived?.journal ?? readJournal(client, execution);
}

async function fromArchive(client: Client, { journal, delivery }: Archived): Promise<Delegation> {
  const delegation = { ...toDelegation(journal), delivery };
  return delivery === 'pending' ? withDelivery(client, delegation) : delegation;
}

export async function readRecord(client: Client, located: Located): Promise<DelegateRecord> {
  if (located.archived) return toRecord(located.archived.journal);
  if (!located.open) return (await readOutcome(client, located.execution)).record;
  return readJournal(client, located.execution).then(toRecord, (error: unknown) =>
    queryIfNewer<DelegateRecord>(client, located, 'record', error),
  );
}

async function withMetadata(client: Client, stored: StoredDelegation): Promise<Delegation> {
  const metadata =
    stored.metadata ?? (await readRequest(client, { workflowId: stored.delegation_id }))?.metadata;
  return { ...stored, metadata: metadata ?? {} };
}

/** A finished delegation with its delivery's state, which is another workflow's and outlives it. */
export async function withDelivery(client: Client, delegation: Delegation): Promise<Delegation> {
  if (delegation.delivery === null) return delegation;
  const id = delegation.delegation_id;
  const info = async (workflowId: string) => (await describe(client, workflowId))?.workflowExecutionInfo;
  const delivery = await info(deliveryId(id));
  if (delivery?.status === WORKFLOW_STATUS.running) return delegation;
  // After an operator's reset, a delivery that closed before this run did was of an earlier ending.
  const delivered =
    delivery?.status === WORKFLOW_STATUS.completed &&
    toMicros(delivery.closeTime) >= toMicros((await info(id))?.closeTime);
  if (!delivered) return { ...delegation, delivery: 'undelivered' };
  return { ...delegation, delivery: delivery.memo?.fields?.[SKIPPED_MEMO_KEY] ? null : 'delivered' };
}

/**
 * Asks a worker when a history is too new for this release to read. Otherwise, or with no answer, it throws `error`.
 * No other read sends a query, because on a 0.1 worker a query can leave a history that does not replay.
 */
async function queryIfNewer<Answer>(
  client: Client,
  located: Located,
  queryType: string,
  error: unknown,
): Promise<Answer> {
  if (!(error instanceof DelegateError && error.code === 'not_configured')) throw error;
  const { execution } = located;
  const { namespace } = client.options;
  const request = { namespace, execution, query: { queryType }, queryRejectCondition: REJECT_IF_CLOSED };
  const response = await rpc(client, () => client.workflowService.queryWorkflow(request), {
    deadlineMs: QUERY_DEADLINE_MS,
  }).catch(() => undefined);
  const answer = await decode<Answer>(client, execution.workflowId, response?.queryResult?.payloads);
  if (answer === undefined) throw error;
  return answer;
}

/** A workflow cannot see Temporal's retries and queues, so they are added to its view here. */
async function liveProgress(client: Client, located: Located, progress: Progress): Promise<Progress> {
  const { activities, hasQueuedTask } = located;
  const waiting = (activity: PendingActivity): boolean => activity.state === ACTIVITY_SCHEDULED;
  const unattended = activities.length > 0 ? activities.every(waiting) : progress.waiting_for !== 'child';
  const retried = activities.find((activity) => activity.lastFailure);
  const backingOff = retried?.lastFailure?.applicationFailureInfo?.type === 'provider_error';
  const queued = activities.length > 0 && !backingOff;
  const needsNoWorker = ['approval', 'answer', 'quota'].includes(progress.waiting_for ?? '');
  return {
    ...progress,
    waiting_for: !needsNoWorker && unattended && (queued || hasQueuedTask) ? 'worker' : progress.waiting_for,
    // The journal counts the attempts that used tokens, and Temporal counts the attempts since the last of those.
    retry: retried
      ? {
          attempt: (progress.retry?.attempt ?? 1) - 1 + (retried.attempt ?? 1),
          cause: await causeOf(client, located, retried),
        }
      : progress.retry,
  };
}

async function causeOf(client: Client, { execution }: Located, activity: PendingActivity): Promise<string> {
  const failure = activity.lastFailure;
  if (failure?.timeoutFailureInfo) return 'The worker stopped answering.';
  const owner = { activityId: activity.activityId ?? '', isLocal: false };
  const payloads = failure?.encodedAttributes && [failure.encodedAttributes];
  const sealed = await decode<{ message: string }>(client, execution.workflowId, payloads, owner);
  return preview(sealed?.message ?? failure?.message ?? '', 500);
}
