import assert from 'node:assert/strict';
import { range } from '../../bench/support/flow.js';
import { assertIncludes } from '../support/checklist.mjs';
import { archiveOnBoth } from './archive.mjs';
import { syncOnBoth, syncOnRelease } from './billing.mjs';
import { ENDINGS } from './endings.mjs';
import { INTERRUPTED, QUEUED } from './interrupted.mjs';
import { listEnded, readTree } from './rig.mjs';
import { CURRENT } from './versions.mjs';
import { CALL_AS_TEXT, calls, GARBLED, handOn, read, write } from './world.mjs';

const DONE = { status: 'completed', result: 'Done.' };

/** Goes through an upgrade as an operator would: from the release's workers to this code's, then both. */
export async function upgrade(rig, list) {
  const { name } = rig.release;
  /** Checks each case side by side, and returns what `work` gave for those that passed. */
  async function checkEach(title, cases, work) {
    console.log(`\n${title}`);
    const results = {};
    const check = ([key, value]) => list.check(key, async () => void (results[key] = await work(value)));
    await Promise.all(Object.entries(cases).map(check));
    return results;
  }
  const { oldHost, newHost } = rig;
  // Release 0.1 delivers every `sync` call, and cannot run format 2. Later releases differ in both.
  const isFirstRelease = name === '0.1.0';

  const oldWorker = await rig.startWorker(rig.release);
  const finished = await checkEach(`${name} finishes delegations`, ENDINGS, async (end) => {
    const id = await end(rig);
    return { id, stored: await readTree(oldHost, id) };
  });
  if (isFirstRelease) {
    await list.check('a sync call of this code’s host, which it delivers', () => syncOnRelease(rig));
  }
  const running = await checkEach(`${name} begins delegations`, INTERRUPTED, (begin) => begin(rig));
  await oldWorker.kill();
  const queued = await checkEach('Its worker is killed', QUEUED, (begin) => begin(rig));

  await checkEach('With no worker up, this code reads the finished ones the same', finished, async (run) =>
    assertIncludes(await readTree(newHost, run.id), run.stored, 'read'),
  );
  await list.check('their rows in the list', () => compareLists(oldHost, newHost, finished));
  await checkEach('It reads the unfinished ones the same', { ...running, ...queued }, async ({ id }) => {
    for (const method of ['record', 'transcript']) {
      assertIncludes(await newHost.chat[method](id), await oldHost.chat[method](id), method);
    }
  });

  const newWorker = await rig.startWorker(CURRENT);
  await checkEach('This code’s worker finishes the rest', { ...running, ...queued }, async (run) => {
    assertIncludes(await newHost.ended(run.id), DONE, 'delegation');
    await run.verify();
    await compareReads(rig, run.id);
  });
  await checkEach('It replays the finished ones, to answer a query', finished, (run) => replay(rig, run));
  await list.check('a continuation of one of them', () => continueOld(rig, finished));

  const served = await checkEach(`The host of ${name} works against it`, ENDINGS, async (end) => {
    const id = await end(rig);
    await compareReads(rig, id);
    return { id };
  });
  await list.check('their rows in the list', () => compareLists(oldHost, newHost, served));
  await list.check('a run with a discarded attempt and a call written as text', () => readNewerRun(rig));
  await newWorker.kill('SIGTERM');

  console.log('\nWorkers of both versions share a task queue');
  // With few slots each, a run's calls spill over from one worker to the other.
  const few = { maxConcurrentCalls: 2 };
  const [, current] = await Promise.all([rig.release, CURRENT].map((each) => rig.startWorker(each, few)));
  await list.check('runs finish, and no call is repeated', () => runOnBoth(rig));
  await list.check('sync calls are delivered, and no model is shown metadata', () => syncOnBoth(rig));
  if (isFirstRelease) {
    await list.check('the release calls no model for a run that needs a later format', () =>
      leaveNewerRuns(rig),
    );
  }
  await current.kill('SIGTERM');
  await rig.startWorker(CURRENT, { ...few, archive: true });
  await list.check('with the archive on, runs finish, and those that are archived read the same', () =>
    archiveOnBoth(rig),
  );
}

async function compareLists(oldHost, newHost, runs) {
  const ids = Object.values(runs).map(({ id }) => id);
  const [oldRows, newRows] = await Promise.all([listEnded(oldHost, ids), listEnded(newHost, ids)]);
  for (const id of ids) assertIncludes(newRows[id], oldRows[id], 'row');
}

/**
 * The old host must read the `Delegation` and the record that a new worker wrote. For the rest it needs the
 * history, which it may refuse as too new, but must not misread.
 */
async function compareReads({ oldHost, newHost }, id) {
  for (const method of ['get', 'record', 'events', 'transcript']) {
    const mayRefuse = method === 'events' || method === 'transcript';
    const seen = await oldHost.chat[method](id).catch((error) => {
      if (!(mayRefuse && error.code === 'not_configured' && /upgrade/i.test(error.message))) throw error;
    });
    const actual = await newHost.chat[method](id);
    if (seen) assertIncludes(actual, method === 'events' ? withoutInternals(seen) : seen, method);
  }
}

/** Release 0.1 shows every field of a stored tool spec, also those that only say where its calls run. */
function withoutInternals([spawn, ...later]) {
  const tools = spawn.agent?.tools.map(({ quick, alone, url_argument, ...shown }) => shown);
  return [{ ...spawn, agent: spawn.agent && { ...spawn.agent, tools } }, ...later];
}

/** A query on a closed workflow makes the worker replay all of its history. */
async function replay({ temporal }, { id, stored }) {
  const record = await temporal.workflow.getHandle(id).query('record');
  // A terminated workflow never learns of its end, so its own record lacks that.
  const { error, ...rest } = stored.record;
  assertIncludes(record, stored.delegation.error_code === 'terminated' ? rest : stored.record, 'record');
}

async function continueOld({ world, newHost }, finished) {
  const { id, stored } = Object.values(finished).find((run) => run.stored.files['notes.md']);
  const script = world.script(calls(read('notes.md')), 'Done.');
  const delegation = await newHost.ended(await newHost.start(script, { continues: id }));
  assertIncludes(delegation, { ...DONE, first_party: stored.delegation.first_party }, 'delegation');
  assert.ok(script.lastSeen.includes(stored.record.task), 'The model did not see the earlier task.');
  assert.match(script.lastSeen, /Notes$/m);
}

/** Temporal chooses the worker for each call, so batches are run until some run has been served by both. */
async function runOnBoth(rig) {
  const { world, oldHost } = rig;
  async function runOne() {
    const child = world.script(calls('charge'), 'Done.');
    const steps = [calls('charge', write('a.md', 'A')), calls(handOn(child)), calls('lookup', read('a.md'))];
    const script = world.script(...steps, 'Done.');
    const id = await oldHost.start(script, {}, { notify: oldHost.name });
    assertIncludes(await oldHost.ended(id), DONE, 'delegation');
    assertIncludes(await oldHost.delivered(id), { delegation: DONE }, 'delivery');
    assertIncludes(script.log, { steps: [1, 2, 3, 4], tools: ['charge', 'lookup'] }, 'log');
    assertIncludes(child.log, { steps: [1, 2], tools: ['charge'] }, 'the child’s log');
    await compareReads(rig, id);
    return new Set([...script.requests, ...script.toolRuns].map(({ version }) => version)).size === 2;
  }
  const size = 8;
  for (let runs = size; runs <= 5 * size; runs += size) {
    const mixed = (await Promise.all(range(size).map(runOne))).filter(Boolean).length;
    if (mixed > 0) return `${mixed} of ${runs} were served by both`;
  }
  throw new Error('No run was served by both workers, so this shows nothing. Does each of them take work?');
}

/** The old host shows a discarded attempt as an event of its own, and must read all the rest as this code does. */
async function readNewerRun({ world, oldHost, newHost }) {
  const first = [GARBLED, calls('charge')];
  const id = await oldHost.start(
    world.script(() => first.shift(), CALL_AS_TEXT, 'Done.'),
    {},
    { notify: oldHost.name },
  );
  const delegation = await oldHost.ended(id);
  assertIncludes(delegation, { ...DONE, progress: { steps: 3, tool_calls: 1 } }, 'delegation');
  assert.ok(
    delegation.usage.output_tokens > GARBLED.usage.output_tokens,
    'The discarded attempt was not counted.',
  );
  const { usage } = delegation;
  assertIncludes(await oldHost.delivered(id), { delegation: { ...DONE, usage } }, 'delivery');
  assert.deepEqual(await oldHost.chat.transcript(id), await newHost.chat.transcript(id));
  const toolCalls = (await oldHost.chat.events(id)).filter(({ type }) => type === 'subagent_tool_call');
  assert.equal(toolCalls.length, 1);
}

/**
 * A call written as text raises a run's format, if this code's worker both makes the model call and runs the
 * workflow task after it. Otherwise the run stays in format 1, and the release's worker may end it with that text
 * as its answer, as it does whenever it meets such a reply itself.
 */
async function leaveNewerRuns({ world, oldHost, temporal }) {
  async function runOne() {
    const first = ({ version }) => (version === CURRENT.name ? CALL_AS_TEXT : 'Done.');
    const script = world.script(first, calls('lookup'), calls(read('a.md')), 'Done.');
    const id = await oldHost.start(script);
    const delegation = await oldHost.ended(id);
    const { events } = await temporal.workflow.getHandle(id).fetchHistory();
    const scheduled = events.map((event) => event.activityTaskScheduledEventAttributes?.activityType.name);
    const versions = script.requests.map(({ version }) => version);
    const endedByRelease = versions.length === 2 && versions[1] !== CURRENT.name;
    assertIncludes(delegation, endedByRelease ? { ...DONE, result: CALL_AS_TEXT } : DONE, 'delegation');
    if (!scheduled.includes('callModelV2')) return false;
    assert.deepEqual(versions, Array(4).fill(CURRENT.name));
    return true;
  }
  for (let batch = 0; batch < 8; batch++) {
    if ((await Promise.all(range(6).map(runOne))).includes(true)) return;
  }
  assert.fail('No run rose to a later format.');
}
