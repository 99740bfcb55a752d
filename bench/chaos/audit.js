/** Reads what the system says of a run, to be held against the log of what happened. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { persist, poll, withCleanUp } from '../support/flow.js';
import { detours, endedActivities } from './history.js';
import { rootsOf } from './schedule.js';
import { CHATS, orderIn, replyIn, scopeOf } from './story.js';

/** For what trails an ending: the index behind `list`, and the delivery's own close. */
const SETTLE_SECONDS = 90;

export function audit({ address, store, folder }, log) {
  return withCleanUp(async (defer) => {
    const delegates = await connect({ address, store });
    const temporal = new Client({ connection: Connection.lazy({ address }) });
    defer(() => Promise.all([delegates.close(), temporal.connection.close()]));

    /** The accounts of a delegation and of all below it. */
    async function readTree(chat, id, order) {
      const account = await persist(() => readAccount(chat, temporal, id, folder)).catch((error) => ({
        order,
        delegation_id: id,
        unreadable: error.message,
      }));
      const below = await Promise.all((account.children ?? []).map((child) => readTree(chat, child)));
      return [account, ...below.flat()];
    }

    const starts = new Map(
      log.filter(({ kind }) => kind === 'start').map((call) => [call.delegation_id, call]),
    );
    let accounts, listed;
    await poll(async () => {
      const chats = rootsOf(CHATS).map((order) => persist(() => listAll(delegates, scopeOf(order))));
      listed = (await Promise.all(chats)).flat();
      return listed.length >= starts.size && listed.every((row) => row.completed_at);
    }, SETTLE_SECONDS);
    await poll(async () => {
      const trees = await pLimit(8).map(starts.values(), ({ order, delegation_id }) =>
        readTree(delegates.scope(scopeOf(order)), delegation_id, order),
      );
      accounts = trees.flat();
      return accounts.every(({ delivery }) => delivery !== 'pending');
    }, SETTLE_SECONDS);
    return { accounts, listed };
  });
}

async function listAll(delegates, scope) {
  const rows = [];
  let cursor;
  do {
    const page = await delegates.scope(scope).list({ cursor });
    rows.push(...page.delegations);
    cursor = page.next_cursor;
  } while (cursor);
  return rows.map((row) => ({ ...row, order: orderIn(row.task_preview), chat: scope.chatId }));
}

async function readAccount(chat, temporal, id, folder) {
  const { status, error, result, delivery, parent_id, children, warnings, usage } = await chat.get(id);
  const record = await chat.record(id);
  const replies = (await chat.transcript(id)).filter(({ role }) => role === 'assistant');
  const modelCalls = (await chat.events(id)).filter(({ type }) => type === 'subagent_model_call');
  const { events } = await temporal.workflow.getHandle(id).fetchHistory();
  return {
    order: orderIn(record.task),
    delegation_id: id,
    status,
    error,
    result,
    delivery,
    parent_id,
    children,
    warnings,
    provider: record.resolved_provider,
    files: await readOutputs(chat, id, join(folder, 'collected', id)),
    replies: replies.map(({ parts }) => replyIn(parts[0].text)),
    grant_refs: record.grant_replays.map(({ grant_ref }) => grant_ref),
    usage: record.usage,
    tree_usage: usage,
    step_usage: modelCalls.map((event) => event.usage),
    activities: endedActivities(events),
    detours: detours(events),
  };
}

async function readOutputs(chat, id, folder) {
  const outputs = await chat.collect(id, folder, { overwrite: true });
  const read = async ({ path }) => [path, await readFile(join(folder, path), 'utf8')];
  return Object.fromEntries(await Promise.all(outputs.map(read)));
}
