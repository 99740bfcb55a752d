/** How soon a cancel and a crash take effect, with the default limits, as the provider sees it. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { openContender } from '../contenders/contenders.js';
import { HELD } from '../contenders/workloads.js';
import { range, until } from '../support/flow.js';
import { median, monotonicMs } from '../support/statistics.js';
import { atMost, figure } from './row.js';

/** Heartbeats go out once in this time, so where in it the blow falls decides the figure. */
const HEARTBEAT_MS = 1000;

/** Starts a delegation, and returns while the provider holds the first request made `depth` levels below it. */
async function startHeld(rig, ours, depth = 0) {
  const trace = randomUUID();
  const id = await ours.start({ ...HELD, trace, depth }, { agent: 'nesting' });
  const request = (what, matches) => until(what, async () => (await rig.trace(trace)).find(matches));
  await request('the first request', () => true);
  return { id, request };
}

/** Rounds are spread over the time between two heartbeats. */
const intoHeartbeat = (round, rounds) => sleep(HEARTBEAT_MS * (1 + round / rounds));

export async function cancel({ rig, defer, size }) {
  const ours = await openContender(await rig(), defer, 'ours');
  async function timeAt(depth) {
    const seconds = [];
    for (const round of range(size.rounds)) {
      const { id, request } = await startHeld(await rig(), ours, depth);
      await intoHeartbeat(round, size.rounds);
      const cancelledAt = monotonicMs();
      await ours.chat().cancel(id);
      const { closedAt } = await request('the abort', ({ closedAt }) => closedAt);
      seconds.push((closedAt - cancelledAt) / 1000);
    }
    return seconds;
  }
  const own = toResult('cancel to abort', await timeAt(0), 2);
  const nested = toResult('cancel to abort, three levels down', await timeAt(3), 2);
  return { data: { own: own.data, nested: nested.data }, rows: [...own.rows, ...nested.rows] };
}

export async function recovery({ rig, defer, size }) {
  const ours = await openContender(await rig(), defer, 'ours');
  const seconds = [];
  let { worker } = ours;
  let heartbeatTimeout;
  for (const round of range(size.kills)) {
    const { id, request } = await startHeld(await rig(), ours);
    const [spawn] = await ours.chat().events(id);
    heartbeatTimeout = spawn.agent.limits.heartbeat_timeout_seconds;
    const survivor = await ours.addWorker();
    await intoHeartbeat(round, size.kills);
    const killedAt = monotonicMs();
    await worker.kill('SIGKILL');
    const { at } = await request('the next step', ({ step }) => step === 2);
    seconds.push((at - killedAt) / 1000);
    worker = survivor;
  }
  return toResult('SIGKILL to the next step', seconds, heartbeatTimeout + 3);
}

function toResult(measure, seconds, bound) {
  const rows = [atMost(measure, median(seconds), 's', bound), figure('slowest', Math.max(...seconds), 's')];
  return { data: { seconds }, rows };
}
