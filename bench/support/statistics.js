import { range } from './flow.js';

/** One clock for all the processes of a machine. */
export const monotonicMs = () => Number(process.hrtime.bigint()) / 1e6;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export async function millisecondsOf(work) {
  const start = monotonicMs();
  await work();
  return monotonicMs() - start;
}

/** Each subject's samples. They take turns, and another goes first in each round, so drift favours none. */
export async function alternate(subjects, rounds, sample) {
  const entries = Object.entries(subjects);
  const samples = mapValues(subjects, () => []);
  for (const round of range(rounds)) {
    for (const turn of range(entries.length)) {
      const [name, subject] = entries[(round + turn) % entries.length];
      samples[name].push(await sample(subject));
    }
  }
  return samples;
}

export function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
