/** What a worker spends on models that take their time to write, and how many of their streams it holds. */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { openContender, openContenders } from '../contenders/contenders.js';
import { ENDLESS, REALISTIC } from '../contenders/workloads.js';
import { poll, range } from '../support/flow.js';
import { mapValues } from '../support/statistics.js';
import { atLeast, atMost, figure } from './row.js';
import { IN_FLIGHT } from './speed.js';

/** The same steps, with replies that take a tenth of the time. */
const WARM_UP = { ...REALISTIC, chunks: REALISTIC.chunks / 10 };
/** Three times the heartbeat timeout. */
const HOLD_MS = 30_000;
const RAMP = { runs: 10, seconds: 60 };

export async function realistic({ rig, defer, size }) {
  const shared = await rig();
  const contenders = await openContenders(shared, defer, ['ours', 'streamingPeer', 'peer']);
  async function cpuFor(contender, workload) {
    const before = await shared.cpuTimes(contender.worker);
    await Promise.all(range(size.realistic).map(() => contender.run(workload)));
    const after = await shared.cpuTimes(contender.worker);
    return (after.worker - before.worker) / size.realistic;
  }
  // The contenders run at the same time, so whatever else the machine does affects them all.
  async function round(workload) {
    const running = mapValues(contenders, (contender) => cpuFor(contender, workload));
    const times = await Promise.all(Object.values(running));
    return Object.fromEntries(Object.keys(running).map((name, index) => [name, times[index]]));
  }
  await round(WARM_UP);
  const data = await round(REALISTIC);
  const rows = [
    figure('worker CPU for a delegation', data.ours, 'ms'),
    atMost('against the peer', data.ours / data.streamingPeer, '×', 0.6),
    figure('against the peer when it does not stream', data.ours / data.peer, '×'),
  ];
  return { data, rows };
}

/** A worker with a slot for each stream is offered a tenth more than that. */
export async function capacity({ rig, defer, size }) {
  const shared = await rig();
  const settings = { ...shared.settings, maxConcurrentCalls: size.heldStreams };
  const ours = await openContender({ ...shared, settings }, defer, 'ours');
  const limit = pLimit(IN_FLIGHT);
  const workload = { ...ENDLESS, trace: ours.taskQueue };
  const requests = () => shared.trace(workload.trace);
  const handles = [];
  defer(() => limit.map(handles, (handle) => handle.terminate()));
  // Runs start a few at a time. If the worker stops taking them, the streams that it has are measured.
  for (let keepsUp = true; keepsUp && handles.length < size.heldStreams * 1.1;) {
    const ids = await Promise.all(range(RAMP.runs).map(() => ours.start(workload)));
    handles.push(...ids.map((id) => shared.temporal.workflow.getHandle(id)));
    const expected = Math.min(handles.length, size.heldStreams);
    keepsUp = await poll(async () => (await requests()).length >= expected, RAMP.seconds);
  }

  const before = await shared.cpuTimes(ours.worker);
  await ours.worker.call('takeLongestDelay');
  await sleep(HOLD_MS);
  const delay_ms = await ours.worker.call('takeLongestDelay');
  const cores = ((await shared.cpuTimes(ours.worker)).worker - before.worker) / HOLD_MS;

  const activities = await limit.map(
    handles,
    async (handle) => (await handle.describe()).raw.pendingActivities,
  );
  const missed = activities.flat().filter(({ lastFailure }) => lastFailure?.timeoutFailureInfo).length;
  const opened = await requests();
  const held = opened.filter(({ closedAt }) => closedAt === undefined).length;
  const rows = [
    atLeast(`streams held for ${HOLD_MS / 1000} s`, held, '', size.heldStreams),
    atMost('missed heartbeats', missed, '', 0),
    atMost('requests past the worker’s slots', Math.max(opened.length - size.heldStreams, 0), '', 0),
    figure('worker CPU', cores, 'cores'),
    figure('longest delay of its event loop', delay_ms, 'ms'),
  ];
  return { data: { held, missed, requests: opened.length, cores, delay_ms }, rows };
}
