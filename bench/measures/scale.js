/** What the number of delegations costs: in `list`, and in a worker's memory. */
import { Client, Connection } from '@temporalio/client';
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { openContender, scopeOf } from '../contenders/contenders.js';
import { HELD, ONE_STEP } from '../contenders/workloads.js';
import { withFewHeartbeats } from '../rig.js';
import { range, until, withCleanUp } from '../support/flow.js';
import { alternate, median, millisecondsOf } from '../support/statistics.js';
import { atMost, figure, SAME } from './row.js';
import { IN_FLIGHT } from './speed.js';

/** The listed chat holds the oldest delegations, so that a scan by time would reach them last. */
const LISTED = { chatId: 'listed', delegations: 40, page: 20 };
const OTHER_CHATS = 100;

const residentMegabytes = async ({ worker }) => (await worker.call('residentBytes')) / 1e6;

/** Fills a namespace of its own through one worker, and looks at it when a tenth full and when full. */
function fillNamespace({ openRig, size }) {
  return withCleanUp(async (defer) => {
    const rig = await openRig(defer);
    const ours = await openContender(rig, defer, 'ours');
    const chatOf = (n) => (n < LISTED.delegations ? LISTED.chatId : `chat-${n % OTHER_CHATS}`);
    const stages = [];
    for (const delegations of [size.finished / 10, size.finished]) {
      const added = range(delegations).slice(stages.at(-1)?.delegations);
      await pLimit(IN_FLIGHT).map(added, (n) => ours.run(ONE_STEP, { chatId: chatOf(n) }));
      const indexed = () => rig.temporal.workflow.count(`ExecutionStatus = 'Completed'`);
      await until('the index to catch up', async () => (await indexed()).count === delegations);
      const list = await timeList(rig, defer, size.samples);
      stages.push({ delegations, ...list, megabytes: await residentMegabytes(ours) });
    }
    return stages;
  });
}

/** With a new client, which has seen none of the delegations, and whose calls to Temporal are counted. */
async function timeList({ settings: { address } }, defer, samples) {
  let calls = 0;
  const counting = (options, nextCall) => {
    calls += 1;
    return nextCall(options);
  };
  const connection = await Connection.connect({ address, interceptors: [counting] });
  defer(() => connection.close());
  const delegates = await connect({ client: new Client({ connection }) });
  defer(() => delegates.close());

  async function sample(chat) {
    calls = 0;
    const ms = await millisecondsOf(async () => {
      const { length } = (await chat.list()).delegations;
      if (length !== LISTED.page) throw new Error(`The list has ${length} rows.`);
    });
    return { ms, calls };
  }
  const { chat } = await alternate({ chat: delegates.scope(scopeOf(LISTED.chatId)) }, 2 * samples, sample);
  const warm = chat.slice(samples);
  return { list_ms: median(warm.map(({ ms }) => ms)), calls: Math.max(...chat.map(({ calls }) => calls)) };
}

export async function list({ once }) {
  const [few, many] = await once(fillNamespace);
  const rows = [
    atMost('calls to Temporal', Math.max(few.calls, many.calls), '', 1),
    figure(`among ${few.delegations} delegations`, few.list_ms, 'ms'),
    atMost(`among ${many.delegations} against it`, many.list_ms / few.list_ms, '×', SAME),
  ];
  return { data: { few, many }, rows };
}

/** A new worker's size once each workflow has its first activity under way or waiting for a slot. */
function sizeWithOpen(rig, name, count) {
  return withCleanUp(async (defer) => {
    const contender = await openContender(withFewHeartbeats(rig), defer, name);
    const limit = pLimit(IN_FLIGHT);
    const handles = await limit.map(range(count), async () => {
      const handle = rig.temporal.workflow.getHandle(await contender.start(HELD));
      await until('an activity', async () => (await handle.describe()).raw.pendingActivities.length > 0);
      return handle;
    });
    const megabytes = await residentMegabytes(contender);
    await limit.map(handles, (handle) => handle.terminate());
    return megabytes;
  });
}

export async function memory({ rig, size, once }) {
  const floor = await sizeWithOpen(await rig(), 'floor', size.open);
  const ours = await sizeWithOpen(await rig(), 'ours', size.open);
  const [few, many] = await once(fillNamespace);
  const rows = [
    figure(`${size.open} open delegations`, ours, 'MB'),
    atMost('against a bare worker', ours / floor, '×', 1.5),
    figure(`after ${few.delegations} finished`, few.megabytes, 'MB'),
    atMost(`after ${many.delegations} against it`, many.megabytes / few.megabytes, '×', SAME),
  ];
  return { data: { open: { floor, ours }, finished: { few, many } }, rows };
}
