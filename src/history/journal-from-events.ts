import type { Client } from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { CANCELLED, OUT_OF_TIME } from '../core/decisions/failures.js';
import { DelegateError, type Failure } from '../core/errors.js';
import { endingOf, nextStep } from '../core/fold/state.js';
import { checkFormat } from '../core/stored/format.js';
import { all, completion, type Entry, type Journal } from '../core/stored/journal.js';
import type { Message } from '../core/stored/message.js';
import { INHERIT_SIGNAL, STEER_SIGNAL } from '../core/stored/names.js';
import { parseEntries } from '../core/stored/parse-entries.js';
import type { DelegationRequest, InheritedChunk, SteerMessage } from '../core/stored/request.js';
import { readSteer } from '../core/stored/steers.js';
import { LOCAL_ACTIVITY_MARKER } from '../temporal/sdk-internals.js';
import { type HistoryEvent, toIsoTime, toMicros } from './events.js';
import { decode } from './payloads.js';

/** These are added when a history is read, so their wording is part of every old record and must not change. */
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
  if (endingOf(journal)) journal.entries.push(...(await unseenSteers(client, journal, events)));
  return journal;
}

/** The result of every activity, regular or local: each is a list of entries. */
export async function entriesFromEvents(
  client: Client,
  id: string,
  events: HistoryEvent[],
): Promise<Entry[]> {
  const scheduled = new Map<string, string>();
  const results: Promise<unknown>[] = [];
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
  return (await Promise.all(results)).flatMap((result) => parseEntries(result ?? []));
}

/** A retried start sends the chunks again, and a host that died may have sent only some. */
async function inheritedFrom(
  client: Client,
  id: string,
  events: HistoryEvent[],
  count: number,
): Promise<Message[] | undefined> {
  const chunks = Array.from<string | undefined>({ length: count });
  for (const { workflowExecutionSignaledEventAttributes: signal } of events) {
    if (signal?.signalName !== INHERIT_SIGNAL) continue;
    const chunk = await decode<InheritedChunk>(client, id, signal.input?.payloads);
    if (chunk && chunk.index < count) chunks[chunk.index] ??= chunk.json;
  }
  const isWhole = count > 0 && !chunks.includes(undefined);
  return isWhole ? (JSON.parse(chunks.join('')) as Message[]) : undefined;
}

/**
 * The steers that were accepted, and still waiting when the run ended. Steers are journaled in the order of
 * their signals, so these are the signals past the last one that was.
 */
async function unseenSteers(client: Client, journal: Journal, events: HistoryEvent[]): Promise<Entry[]> {
  const signaled = await steersFromEvents(client, journal.delegation_id, events);
  const step = nextStep(journal);
  return signaled.slice(all(journal, 'steered').length).map((steer) => ({ type: 'steered', step, ...steer }));
}

/** Every steer that a delegation has accepted, in order. */
export async function steersFromEvents(
  client: Client,
  id: string,
  events: HistoryEvent[],
): Promise<(SteerMessage & { id: string; at: string })[]> {
  const steers = [];
  for (const { workflowExecutionSignaledEventAttributes: signal, eventId, eventTime } of events) {
    if (signal?.signalName !== STEER_SIGNAL) continue;
    const steer = readSteer(await decode(client, id, signal.input?.payloads));
    if (steer) steers.push({ ...steer, id: `signal-${String(eventId)}`, at: toIsoTime(toMicros(eventTime)) });
  }
  return steers;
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
