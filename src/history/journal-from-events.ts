import type { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { CANCELLED, OUT_OF_TIME } from '../core/decisions/verdict.js';
import { DelegateError, type Failure } from '../core/errors.js';
import { endingOf } from '../core/fold/state.js';
import { completion, type Entry, ENTRY_TYPES, type Journal } from '../core/stored/journal.js';
import { INHERIT_SIGNAL } from '../core/stored/names.js';
import type { DelegationRequest, InheritedChunk } from '../core/stored/request.js';
import { LOCAL_ACTIVITY_MARKER } from '../temporal/sdk-internals.js';
import { type HistoryEvent, toIsoTime, toMicros } from './events.js';
import { checkFormat, decode } from './payloads.js';

const TERMINATED: Failure = {
  error_code: 'terminated',
  error: 'The workflow was terminated in Temporal. The work recorded until then is kept.',
};
const CRASHED: Failure = {
  error_code: 'internal',
  error: 'The workflow failed without an outcome. Its history in Temporal has the cause.',
};

/** The journal that the workflow held, out of its whole history. No workflow code runs. */
export async function journalFromEvents(
  client: Client,
  id: string,
  events: HistoryEvent[],
): Promise<Journal> {
  const input = events[0]?.workflowExecutionStartedEventAttributes?.input?.payloads;
  const request = await decode<DelegationRequest>(client, id, input);
  if (!request) throw new DelegateError('not_found', `The workflow ${id} is no delegation.`);
  checkFormat(request);

  const journal: Journal = {
    delegation_id: id,
    request,
    entries: await entriesFromEvents(client, id, events),
    cancel_requested: events.some((event) => event.workflowExecutionCancelRequestedEventAttributes),
    inherited: await inheritedFrom(client, id, events, request.continues?.chunks ?? 0),
  };
  const ending = endingOf(journal) ? undefined : endingFrom(events.at(-1) ?? {}, journal);
  if (ending) journal.entries.push(ending);
  return journal;
}

/** The result of every activity, regular or local: each is a list of entries. */
export async function entriesFromEvents(
  client: Client,
  id: string,
  events: HistoryEvent[],
): Promise<Entry[]> {
  const scheduled = new Map<string, string>();
  const results: Promise<Entry[] | undefined>[] = [];
  for (const event of events) {
    const completed = event.activityTaskCompletedEventAttributes;
    const marker = event.markerRecordedEventAttributes;
    if (event.activityTaskScheduledEventAttributes) {
      scheduled.set(String(event.eventId), event.activityTaskScheduledEventAttributes.activityId ?? '');
    } else if (completed) {
      const activityId = scheduled.get(String(completed.scheduledEventId)) ?? '';
      results.push(decode(client, id, completed.result?.payloads, { activityId, isLocal: false }));
    } else if (marker?.markerName === LOCAL_ACTIVITY_MARKER) {
      const [data] = marker.details?.data?.payloads ?? [];
      const activityId = data
        ? defaultPayloadConverter.fromPayload<{ activity_id: string }>(data).activity_id
        : '';
      results.push(decode(client, id, marker.details?.result?.payloads, { activityId, isLocal: true }));
    }
  }
  const entries = (await Promise.all(results)).flatMap((result) => result ?? []);
  if (entries.every(({ type }) => Object.hasOwn(ENTRY_TYPES, type))) return entries;
  throw new DelegateError(
    'not_configured',
    'A later version has worked on this delegation. Upgrade durable-delegate.',
  );
}

/** A retried start sends the chunks again, and a host that died may have sent only some. */
async function inheritedFrom(
  client: Client,
  id: string,
  events: HistoryEvent[],
  count: number,
): Promise<string[] | undefined> {
  const chunks = Array.from<string | undefined>({ length: count });
  for (const { workflowExecutionSignaledEventAttributes: signal } of events) {
    if (signal?.signalName !== INHERIT_SIGNAL) continue;
    const chunk = await decode<InheritedChunk>(client, id, signal.input?.payloads);
    if (chunk && chunk.index < count) chunks[chunk.index] ??= chunk.json;
  }
  return count > 0 && chunks.every((chunk) => chunk !== undefined) ? chunks : undefined;
}

/** The ending of a workflow that closed without writing one. */
function endingFrom(event: HistoryEvent, journal: Journal): Entry | undefined {
  if (event.workflowExecutionCompletedEventAttributes) return completion(journal);
  const failure =
    (event.workflowExecutionTerminatedEventAttributes && TERMINATED) ??
    (event.workflowExecutionCanceledEventAttributes && CANCELLED) ??
    (event.workflowExecutionTimedOutEventAttributes && OUT_OF_TIME) ??
    (event.workflowExecutionFailedEventAttributes && CRASHED);
  return failure
    ? { type: 'ended', id: 'closed', at: toIsoTime(toMicros(event.eventTime)), failure }
    : undefined;
}
