// Runs that an old worker begins and dies in. Each function takes the rig and brings its run to that point.
// It returns the delegation's `id`, and `verify`, which is called once a new worker has completed the run.
import assert from 'node:assert/strict';
import { assertIncludes } from '../support/checklist.mjs';
import { METADATA, SHARED_TEXT } from './rig.mjs';
import { calls, gate, handOn, read, write } from './world.mjs';

const assertLog = (script, steps, tools) => assertIncludes(script.log, { steps, tools }, 'log');

async function startUntil(held, host, ...start) {
  const id = await host.start(...start);
  await held.reached();
  return id;
}

const withNotify = (hostName) => async (rig) => {
  const host = rig[hostName];
  const held = gate('Done.');
  const id = await startUntil(held, rig.oldHost, rig.world.script(held), {}, { notify: host.name });
  const expected = { delegation: { result: 'Done.' }, metadata: METADATA };
  return { id, verify: async () => assertIncludes(await host.delivered(id), expected, 'delivery') };
};

export const INTERRUPTED = {
  async 'in a model call'({ world, oldHost, newHost }) {
    const held = gate(calls(read('offices.md'), write('after.md', 'After')));
    const script = world.script(calls('charge', write('before.md', 'Before')), held, 'Done.');
    const id = await startUntil(held, oldHost, script, { share_in: ['offices.md'] });
    async function verify() {
      assertLog(script, [1, 2, 2, 3], ['charge']);
      assert.ok(script.lastSeen.includes(SHARED_TEXT), 'The model did not see the shared file.');
      assertIncludes(await newHost.files(id), { 'before.md': 'Before', 'after.md': 'After' }, 'files');
    }
    return { id, verify };
  },

  async 'tainted, in a model call'({ world, oldHost, newHost }) {
    const held = gate(calls('mail', 'lookup'));
    const script = world.script(calls('lookup'), held, 'Done.');
    const id = await startUntil(held, oldHost, script);
    async function verify() {
      assertLog(script, [1, 2, 2, 3], ['lookup', 'mail']);
      const audit = { grant_replays: [{ tool: 'mail' }], unattended_denials: [{ tool: 'lookup' }] };
      assertIncludes(await newHost.chat.record(id), { first_party: false, ...audit }, 'record');
    }
    return { id, verify };
  },

  async 'in a tool that must not run twice'({ world, oldHost, newHost }) {
    const script = world.script(calls('charge'), 'Done.');
    script.tools.charge = gate('Charged.');
    const id = await startUntil(script.tools.charge, oldHost, script);
    async function verify() {
      assertLog(script, [1, 2], ['charge']);
      const toolCalls = (await newHost.chat.events(id)).filter(({ type }) => type === 'subagent_tool_call');
      assertIncludes(toolCalls, [{ outcome: 'unknown' }], 'tool calls');
    }
    return { id, verify };
  },

  async 'in an idempotent tool'({ world, oldHost }) {
    const script = world.script(calls('lookup'), 'Done.');
    script.tools.lookup = gate('Found.');
    const id = await startUntil(script.tools.lookup, oldHost, script);
    function verify() {
      assertLog(script, [1, 2], ['lookup', 'lookup']);
      assert.equal(script.toolRuns[1].key, script.toolRuns[0].key, 'The idempotency key changed.');
      assert.match(script.lastSeen, /Found\./);
    }
    return { id, verify };
  },

  async 'with a running child, under a budget'({ world, oldHost }) {
    const held = gate(calls(write('b.md', 'B')));
    const child = world.script(calls('charge'), held, 'The child’s answer.');
    const sibling = world.script('The sibling’s answer.');
    const parent = world.script(calls(handOn(child)), calls(handOn(sibling)), 'Done.');
    const id = await startUntil(held, oldHost, parent, {}, { tokenBudget: 500_000 });
    function verify() {
      assertLog(child, [1, 2, 2, 3], ['charge']);
      assertLog(parent, [1, 2, 3], []);
      assert.match(parent.lastSeen, /The child’s answer\..*The sibling’s answer\./s);
    }
    return { id, verify };
  },

  async 'with a waiting steer'({ world, oldHost }) {
    const held = gate(calls('charge'));
    const script = world.script(held, 'Done.');
    const id = await startUntil(held, oldHost, script);
    await oldHost.chat.steer(id, 'Be brief.');
    return { id, verify: () => assert.equal(script.lastSeen.match(/Be brief\./g)?.length, 1) };
  },

  'to be delivered to the old host': withNotify('oldHost'),
  'to be delivered to the new host': withNotify('newHost'),
};

/** The same, for runs that the old host starts while no worker is up. */
export const QUEUED = {
  async 'queued, with a shared file'({ world, oldHost }) {
    const script = world.script(calls(read('offices.md'), 'charge'), 'Done.');
    const id = await oldHost.start(script, { share_in: ['offices.md'] });
    assertIncludes(await oldHost.chat.get(id), { status: 'queued' }, 'delegation');
    function verify() {
      assertLog(script, [1, 2], ['charge']);
      assert.ok(script.lastSeen.includes(SHARED_TEXT), 'The model did not see the shared file.');
    }
    return { id, verify };
  },
};
