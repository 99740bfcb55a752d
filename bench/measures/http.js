/** What the HTTP API costs: in a delegation's latency, and in the server's memory. */
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { openContender } from '../contenders/contenders.js';
import { openHttpHost } from '../contenders/http-host.js';
import { HELD, ONE_STEP, STANDARD } from '../contenders/workloads.js';
import { withFewHeartbeats } from '../rig.js';
import { range } from '../support/flow.js';
import { peakResidentBytes } from '../support/memory.js';
import { alternate, mapValues, median, millisecondsOf } from '../support/statistics.js';
import { atMost, figure, under } from './row.js';
import { IN_FLIGHT } from './speed.js';

const UPLOAD_MIB = 100;

const peakMegabytes = ({ pid }) => peakResidentBytes(pid) / 1e6;

/** Both hosts use one worker, so that only the way in differs. */
export async function http({ rig, defer, size }) {
  const library = await openContender(await rig(), defer, 'ours');
  const hosts = { library, http: await openHttpHost(await rig(), defer, library.taskQueue) };
  await alternate(hosts, 1, (host) => pLimit(IN_FLIGHT).map(range(size.warmUp), () => host.run(STANDARD)));
  const time = (host) => millisecondsOf(() => host.run(STANDARD));
  const latency = mapValues(await alternate(hosts, 2 * size.samples, time), median);

  const fresh = await openHttpHost(await rig(), defer, library.taskQueue);
  await fresh.run(STANDARD);
  const before = peakMegabytes(fresh);
  await fresh.run(ONE_STEP, [['large.bin', Buffer.alloc(UPLOAD_MIB * 2 ** 20)]]);
  const upload_megabytes = peakMegabytes(fresh) - before;

  const rows = [
    figure('standard over HTTP, p50', latency.http, 'ms'),
    atMost('against the library', latency.http / latency.library, '×', 1.1),
    figure(`memory that a ${UPLOAD_MIB} MiB upload adds`, upload_megabytes, 'MB'),
  ];
  return { data: { latency, upload_megabytes }, rows };
}

/** Each stream follows a delegation of its own, so none shares a poll or a journal with another. */
export async function streams({ openRig, defer, size }) {
  const rig = await openRig(defer);
  const ours = await openContender(withFewHeartbeats(rig), defer, 'ours');
  const host = await openHttpHost(rig, defer, ours.taskQueue);
  const limit = pLimit(IN_FLIGHT);
  const ids = await limit.map(range(2 * size.open), () => ours.start(HELD));
  const open = await limit.map(ids, async (id) => {
    const stream = await host.watch(id);
    await once(stream, 'readable');
    return { rest: text(stream) };
  });

  // A stream counts as held only if it still delivers its delegation's end.
  await limit.map(ids, (id) => rig.temporal.workflow.getHandle(id).terminate());
  const texts = await Promise.all(open.map(({ rest }) => rest));
  const broken = texts.find((each) => !each.includes('event: subagent_result'));
  if (broken !== undefined) throw new Error(`A stream ended with no result: ${broken.slice(-300)}`);

  const megabytes = peakMegabytes(host);
  const rows = [under(`${ids.length} event streams in one process, at the peak`, megabytes, 'MB', 500)];
  return { data: { streams: ids.length, megabytes }, rows };
}
