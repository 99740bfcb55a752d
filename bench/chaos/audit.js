/** Reads what the system says of a run, to be held against the log of what happened. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, Connection, defaultPayloadConverter } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { persist, poll, range, withCleanUp } from '../support/flow.js';
import { CHATS, numberIn, replyIn, scopeOf } from './story.js';

/** For what trails an ending: the index behind `list`, and the delivery's own close. */
const SETTLE_SECONDS = 90;

export function audit({ address, store, folder }, log) {
  return withCleanUp(async (defer) => {
    const delegates = await connect({ address, store });
    const temporal = new Client({ connection: Connection.lazy({ address }) });
    defer(() => Promise.all([delegates.close(), temporal.connection.close()]));

    const starts = new Map(
      log.filter(({ kind }) => kind === 'start').map((call) => [call.delegation_id, call]),
    );
    let accounts, listed;
    await poll(async () => {
      listed = (await Promise.all(range(CHATS).map((n) => persist(() => listAll(delegates, n))))).flat();
      return listed.length >= starts.size && listed.every((row) => row.completed_at);
    }, SETTLE_SECONDS);
    await poll(async () => {
      accounts = await pLimit(8).map(starts.values(), ({ n, delegation_id }) =>
        persist(() => readAccount(delegates.scope(scopeOf(n)), temporal, n, delegation_id, folder)).catch(
          (error) => ({ n, delegation_id, unreadable: error.message }),
        ),
      );
      return accounts.every(({ delivery }) => delivery !== 'pending');
    }, SETTLE_SECONDS);
    return { accounts, listed };
  });
}

async function listAll(delegates, chatNumber) {
  const scope = scopeOf(chatNumber);
  const rows = [];
  let cursor;
  do {
    const page = await delegates.scope(scope).list({ cursor });
    rows.push(...page.delegations);
    cursor = page.next_cursor;
  } while (cursor);
  return rows.map((row) => ({ ...row, n: numberIn(row.task_preview), chat: scope.chatId }));
}

async function readAccount(chat, temporal, n, id, folder) {
  const { status, error, result, delivery } = await chat.get(id);
  const replies = (await chat.transcript(id)).filter(({ role }) => role === 'assistant');
  const modelCalls = (await chat.events(id)).filter(({ type }) => type === 'subagent_model_call');
  return {
    n,
    delegation_id: id,
    status,
    error,
    result,
    delivery,
    files: await readOutputs(chat, id, join(folder, 'collected', id)),
    replies: replies.map(({ parts }) => replyIn(parts[0].text)),
    usage: (await chat.record(id)).usage,
    event_usage: modelCalls.map(({ usage }) => usage),
    recorded: recordedCalls(await temporal.workflow.getHandle(id).fetchHistory()),
  };
}

async function readOutputs(chat, id, folder) {
  const outputs = await chat.collect(id, folder, { overwrite: true });
  const read = async ({ path }) => [path, await readFile(join(folder, path), 'utf8')];
  return Object.fromEntries(await Promise.all(outputs.map(read)));
}

/** When the server took each call's result. It runs on this machine, so its clock is the log's. */
function recordedCalls({ events }) {
  return events.flatMap(({ activityTaskCompletedEventAttributes: completed, eventTime }) => {
    if (!completed) return [];
    const { activityType, input } =
      events[Number(completed.scheduledEventId) - 1].activityTaskScheduledEventAttributes;
    const { step, tool } = defaultPayloadConverter.fromPayload(input.payloads[0]);
    const at = tsToMs(eventTime);
    if (activityType.name === 'callModel') return [{ kind: 'model', step, at }];
    return activityType.name === 'runTool' ? [{ kind: tool, at }] : [];
  });
}
