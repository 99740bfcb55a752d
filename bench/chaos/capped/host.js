/** Starts its share of the delegations one after another, each once the one before it has its place in line. */
import { connect } from 'durable-delegate';
import { joinParent } from '../../support/child.js';
import { persist, range, until } from '../../support/flow.js';
import { callFor, HOSTS, scopeOf } from './story.js';

const { settings, callParent } = joinParent();
const delegates = await connect({ address: settings.address, idSecret: 'chaos' });
await callParent('ready');

for (const order of range(settings.delegations).filter((order) => order % HOSTS === settings.index)) {
  const chat = delegates.scope(scopeOf(order));
  const sent_at = Date.now();
  const options = { turnId: `turn-${order}`, toolCallId: 'call_0' };
  const { delegation_id } = await persist(() => chat.delegate(callFor(order), options));
  await callParent('started', { order, delegation_id, sent_at });
  await until('a place in line', async () => {
    const { status, progress } = await persist(() => chat.get(delegation_id));
    return status !== 'queued' || progress.waiting_for === 'quota';
  });
  await callParent('inLine', { order });
}
// A host that ends would be started again.
await new Promise(() => undefined);
