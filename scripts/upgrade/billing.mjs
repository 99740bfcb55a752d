// Delivery of `sync` calls, cost and metadata, where hosts and workers are of different versions.
import assert from 'node:assert/strict';
import { range } from '../../bench/support/flow.js';
import { assertIncludes } from '../support/checklist.mjs';
import { METADATA } from './rig.mjs';

async function callSync({ world }, host, options) {
  const tool = await host.chat.tool({ notify: host.name, metadata: METADATA, ...options });
  const { task } = world.script('Done.');
  const { content } = await tool.call({ target_agent_id: 'researcher', task, mode: 'sync' });
  assertIncludes(content, { status: 'completed' }, 'the tool’s result');
  assert.ok(!JSON.stringify(content).includes(METADATA.thread), 'The model was shown the metadata.');
  return content.delegation_id;
}

/** The release's worker cannot tell that the model saw the ending, so it must deliver it. */
export async function syncOnRelease(rig) {
  const id = await callSync(rig, rig.newHost);
  const delegation = { metadata: METADATA, cost_usd: null };
  assertIncludes(await rig.newHost.delivered(id), { seen: false, delegation }, 'delivery');
  assertIncludes(await rig.newHost.chat.get(id), delegation, 'delegation');
}

/** Either version's worker may run each task of a delivery. */
export async function syncOnBoth(rig) {
  async function runOne() {
    await callSync(rig, rig.oldHost);
    const { seen } = await rig.newHost.delivered(await callSync(rig, rig.newHost, { deliverAll: true }));
    return seen;
  }
  const seen = await Promise.all(range(6).map(runOne));
  return `${seen.filter(Boolean).length} of ${seen.length} were marked as seen`;
}
