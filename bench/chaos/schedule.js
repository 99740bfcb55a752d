import { createHash } from 'node:crypto';
import { range } from '../support/flow.js';
import { STEPS } from './story.js';

/** Each kind of kill, and the calls during which it may happen. */
export const KILLS = [
  { victim: 'worker', signal: 'SIGKILL', during: ['model', 'lookup', 'charge'] },
  { victim: 'worker', signal: 'SIGTERM', during: ['model', 'lookup', 'charge'] },
  { victim: 'host', signal: 'SIGKILL', during: ['start', 'delivery'] },
  { victim: 'server', signal: 'SIGKILL', during: ['model', 'lookup', 'charge', 'delivery'] },
];
export const PROVIDER_FAULTS = [429, 500, 'cut', 'silence'];

const DELEGATIONS_PER_KILL = 16;
const FAULTS_PER_STEP = 0.15;
/** The last delegations spring no kill, so that every kill finds work to strike. */
const KILLING_SHARE = 0.75;

/**
 * What goes wrong, by progress and not by the clock. A kill happens during the first call of its kind from
 * delegation `from` on. A provider fault meets the next request for its step.
 */
export function makeSchedule(seed, delegations) {
  let draws = 0;
  const random = () => createHash('sha256').update(`${seed}:${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (limit) => Math.floor(random() * limit);
  /** Whole rounds of the kinds, each in an order of its own. */
  const deal = (kinds, count) =>
    range(Math.ceil(count / kinds.length)).flatMap(() => {
      const left = [...kinds];
      return kinds.map(() => left.splice(below(left.length), 1)[0]);
    });

  const kills = deal(KILLS, delegations / DELEGATIONS_PER_KILL).map((kill, index, { length }) => ({
    ...kill,
    during: kill.during[below(kill.during.length)],
    from: Math.floor(((index + random()) / length) * delegations * KILLING_SHARE),
  }));
  const faults = deal(PROVIDER_FAULTS, delegations * STEPS * FAULTS_PER_STEP).map((fault) => ({
    fault,
    n: below(delegations),
    step: 1 + below(STEPS),
  }));
  return { kills, faults };
}
