/** How many streams one worker with the default settings holds, and what it does when it is offered more. */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { openContender } from '../contenders/contenders.js';
import { ENDLESS, FLOODING } from '../contenders/workloads.js';
import { range, withCleanUp } from '../support/flow.js';
import { atLeast, atMost, figure, under } from './row.js';
import { IN_FLIGHT } from './speed.js';

const SLOTS = 500;
/** Three times the heartbeat timeout. */
const HOLD_MS = 30_000;
/** A worker that has sent no new request for this long is taken to be full. */
const SETTLE_MS = 5000;

export async function capacity({ openRig, size }) {
  const offered = Math.round(size.heldStreams * 1.1);
  const offer = (workload) => withCleanUp((defer) => measure(openRig, defer, workload, offered));
  const data = { paced: await offer(ENDLESS), flooding: await offer(FLOODING) };
  const { paced, flooding } = data;
  const rows = [
    atLeast(`streams held, of ${offered} at 50 chunks a second`, paced.held, '', size.heldStreams),
    atMost('requests past the worker’s slots', Math.max(paced.requests - SLOTS, 0), '', 0),
    ...loadRows(paced),
    under(`streams taken, of ${offered} at ${50 * FLOODING.copies} a second`, flooding.requests, '', SLOTS),
    ...loadRows(flooding),
  ];
  return { data, rows };
}

const loadRows = ({ missed, cores, delay_ms }) => [
  atMost('missed heartbeats', missed, '', 0),
  figure('worker CPU', cores, 'cores'),
  figure('longest delay of its event loop', delay_ms, 'ms'),
];

async function measure(openRig, defer, workload, offered) {
  const rig = await openRig(defer);
  const ours = await openContender(rig, defer, 'ours');
  const limit = pLimit(IN_FLIGHT);
  const requests = () => rig.trace(ours.taskQueue);
  const ids = await limit.map(range(offered), () => ours.start({ ...workload, trace: ours.taskQueue }));
  for (let taken = -1; taken < (await requests()).length && taken < offered; await sleep(SETTLE_MS)) {
    taken = (await requests()).length;
  }

  const before = await rig.cpuTimes(ours.worker);
  await ours.worker.call('takeLongestDelay');
  await sleep(HOLD_MS);
  const delay_ms = await ours.worker.call('takeLongestDelay');
  const after = await rig.cpuTimes(ours.worker);
  const opened = await requests();
  const described = await limit.map(ids, (id) => rig.temporal.workflow.getHandle(id).describe());
  const activities = described.flatMap(({ raw }) => raw.pendingActivities);
  return {
    requests: opened.length,
    held: opened.filter(({ closedAt }) => closedAt === undefined).length,
    missed: activities.filter(({ lastFailure }) => lastFailure?.timeoutFailureInfo).length,
    cores: (after.worker - before.worker) / HOLD_MS,
    server_cores: (after.server - before.server) / HOLD_MS,
    delay_ms,
  };
}
