import { readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import * as prettier from 'prettier';
import { drawChart } from './chart.js';
import { format } from './measures/row.js';
import { printTable } from './support/command.js';

const PROCESSES = ['server', 'worker', 'host', 'provider'];

export function printResults({ machine, quick, measures }) {
  console.log(`\n${machine}${quick ? '. A quick run: its figures are rough.' : ''}`);
  if (measures.throughput) printCpuTimes(measures.throughput.data);
  const lines = Object.entries(measures).flatMap(([name, { rows }]) =>
    rows.map(({ measure, value, unit, target, met }, index) => {
      const verdict = met === null ? '' : met ? 'met' : 'MISSED';
      return [index === 0 ? name : '', measure, format(value, unit), target, verdict];
    }),
  );
  printTable([['Name', 'Measure', 'Figure', 'Target', ''], ...lines]);
}

function printCpuTimes(workloads) {
  const lines = Object.entries(workloads).flatMap(([workload, contenders]) =>
    Object.entries(contenders).map(([name, { per_second, cpu_ms }]) => {
      const times = PROCESSES.map((process) => cpu_ms[process]);
      const cells = [...times, times.reduce((total, ms) => total + ms)].map((ms) => format(ms, 'ms'));
      return [`${workload}: ${name}`, ...cells, format(per_second, '/s')];
    }),
  );
  printTable([['CPU per delegation', ...PROCESSES, 'total', 'throughput'], ...lines]);
}

/** Replaces the measures that were run, and keeps the others. */
export async function writeResults(latest) {
  const json = fileURLToPath(new URL('results.json', import.meta.url));
  const chart = fileURLToPath(new URL('../docs/performance.svg', import.meta.url));
  const { measures } = JSON.parse(await readFile(json, 'utf8'));
  const results = { ...latest, measures: { ...measures, ...latest.measures } };
  const text = JSON.stringify(results, (_, value) => (typeof value === 'number' ? +value.toFixed(3) : value));
  await writeFile(
    json,
    await prettier.format(text, { ...(await prettier.resolveConfig(json)), parser: 'json' }),
  );
  await writeFile(chart, drawChart(results));
}
