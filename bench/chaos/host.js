/** A host that remembers nothing: after a kill, it asks for every delegation again from the first. */
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { joinParent } from '../support/child.js';
import { persist, range } from '../support/flow.js';
import { orderPath, scopeOf, taskOf } from './story.js';

const { settings, callParent } = joinParent();
const { address, store, workspace } = settings;
const delegates = await connect({ address, store, idSecret: 'chaos' });

await delegates.onResult('chaos', ({ delivery_id, metadata, delegation }) => {
  const { delegation_id, result } = delegation;
  return callParent('report', { kind: 'delivery', n: metadata.n, delivery_id, delegation_id, result });
});
await callParent('ready');

await pLimit(settings.inFlight).map(range(settings.delegations), async (n) => {
  const chat = delegates.scope(scopeOf(n));
  const call = { target_agent_id: 'clerk', task: taskOf(n), share_in: [orderPath(n)] };
  const options = { turnId: `turn-${n}`, toolCallId: 'call_0', workspace, notify: 'chaos', metadata: { n } };
  const { delegation_id, completed_at } = await persist(() => chat.delegate(call, options));
  await callParent('report', { kind: 'start', n, delegation_id });
  if (completed_at === null) await persist(() => chat.wait([delegation_id]));
});
