/** What a delegation costs a worker when its model writes as a real one does. */
import { openContenders } from '../contenders/contenders.js';
import { REALISTIC } from '../contenders/workloads.js';
import { range } from '../support/flow.js';
import { mapValues } from '../support/statistics.js';
import { atMost, figure } from './row.js';

/** The same steps, with replies that take a tenth of the time. */
const WARM_UP = { ...REALISTIC, chunks: REALISTIC.chunks / 10 };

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
