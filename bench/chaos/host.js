/** A host that remembers nothing: after a kill, it asks for every delegation again from the first. */
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { joinParent } from '../support/child.js';
import { persist } from '../support/flow.js';
import { budgetOf, makeSchedule, rootsOf } from './schedule.js';
import { AGENTS, callFor, permissionFor, releaseFor, scopeOf } from './story.js';

const { settings, callParent } = joinParent();
const { address, store, workspace, seed, delegations } = settings;
const schedule = makeSchedule(seed, delegations);
const delegates = await connect({ address, store, idSecret: 'chaos' });

await delegates.onResult('chaos', ({ delivery_id, metadata: { order }, delegation }) => {
  const { delegation_id, result } = delegation;
  return callParent('report', { kind: 'delivery', order, delivery_id, delegation_id, result });
});
await delegates.onRequest('chaos', async ({ request: { request_id, args_json }, scope, delegation }) => {
  await callParent('report', { kind: 'request', order: JSON.parse(args_json).order, request_id });
  await delegates.scope(scope).approve(delegation.delegation_id, request_id, { by: 'chaos' });
});
await callParent('ready');

await pLimit(settings.inFlight).map(rootsOf(delegations), async (order) => {
  const release = releaseFor(order, schedule.deployAt);
  if (release > 0) await callParent('untilReleased');
  const chat = delegates.scope(scopeOf(order));
  const options = {
    turnId: `turn-${order}`,
    toolCallId: 'call_0',
    workspace,
    tokenBudget: budgetOf(order, schedule),
    notify: 'chaos',
    metadata: { order },
    ...permissionFor(order, AGENTS[release]),
  };
  const call = callFor(order, AGENTS[release]);
  let { delegation_id, completed_at } = await persist(() => chat.delegate(call, options));
  await callParent('report', { kind: 'start', order, delegation_id });
  // A wait returns at each request, which `onRequest` answers.
  while (completed_at === null) {
    [{ completed_at }] = await persist(() => chat.wait([delegation_id]));
    if (completed_at === null) await sleep(250);
  }
});
