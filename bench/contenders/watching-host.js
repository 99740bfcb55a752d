/** A host that only watches, in a process of its own so that its memory is nobody else's. */
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { joinParent } from '../support/child.js';
import { peakResidentBytes } from '../support/memory.js';
import { scopeOf } from './contenders.js';

const OPENED_AT_ONCE = 50;
const endings = [];

async function toEnd(events) {
  for await (const { type, error } of events) if (type === 'subagent_result' && !error) return;
  throw new Error('A watcher did not see its run complete.');
}

const { settings, callParent } = joinParent({
  /** Returns once each watcher has had its first event. */
  async watch(ids) {
    await pLimit(OPENED_AT_ONCE).map(ids, async (id) => {
      const events = chat.watch(id, { text: true });
      await events.next();
      endings.push(toEnd(events));
    });
    return endings.length;
  },
  peakBytesAtEnd: () => Promise.all(endings).then(() => peakResidentBytes()),
});
const chat = (await connect(settings)).scope(scopeOf('chat'));
await callParent('ready');
