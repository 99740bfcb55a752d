/** What reading a streamed reply costs, against the least that any reader must do. */
import { startChild } from '../support/child.js';
import { withCleanUp } from '../support/flow.js';
import { median } from '../support/statistics.js';
import { WIRES } from '../support/wires.js';
import { atMost, figure } from './row.js';

const STREAMS = 40;
const BURST = { chunks: 1000, atATime: 50 };
const WARM_UP_ROUNDS = 3;

async function start(defer, file, settings) {
  const child = startChild(new URL(`../contenders/${file}`, import.meta.url), settings);
  defer(() => child.kill());
  await child.ready;
  return child;
}

/** The two readers work at the same time, so whatever else the machine does affects both. */
async function measureFormat(defer, providerUrl, format, size) {
  const readers = await Promise.all(
    ['bare', 'ours'].map((reader) => start(defer, 'stream-reader.js', { reader, providerUrl })),
  );
  async function compare(pace, rounds) {
    const samples = [];
    while (samples.length < rounds) {
      const plan = { format, streams: STREAMS, ...pace };
      samples.push(await Promise.all(readers.map((reader) => reader.call('read', plan))));
    }
    return {
      bare_ms: median(samples.map(([bare]) => bare)),
      ours_ms: median(samples.map(([, ours]) => ours)),
    };
  }
  await compare(BURST, WARM_UP_ROUNDS);
  return {
    'in bursts': await compare(BURST, Math.max(size.rounds, 3)),
    paced: await compare({ chunks: size.pacedChunks, atATime: 1 }, 1),
  };
}

export async function streaming({ defer, size }) {
  const providerUrl = await (await start(defer, 'stream-provider.js', {})).ready;
  const data = {};
  for (const format of Object.keys(WIRES)) {
    data[format] = await withCleanUp((defer) => measureFormat(defer, providerUrl, format, size));
  }
  const rows = Object.entries(data).flatMap(([format, paces]) =>
    Object.entries(paces).flatMap(([pace, { bare_ms, ours_ms }]) => [
      figure(`${format}, ${pace}: CPU for a reply`, ours_ms, 'ms'),
      atMost('against a bare reader', ours_ms / bare_ms, '×', 2.5),
    ]),
  );
  return { data, rows };
}
