import { resolve } from 'node:path';
import { MEASURES, NEED_THE_PEER, SIZES } from './measures/index.js';
import { format } from './measures/row.js';
import { installPeer, nodeIsTooOld, rerunOnNode22 } from './prepare.js';
import { printResults, writeResults } from './report.js';
import { openRig } from './rig.js';
import { beginCommand, describeMachine, refuse } from './support/command.js';
import { withCleanUp } from './support/flow.js';

const USAGE = 'npm run bench -- [--only NAME,NAME] [--quick] [--profile] [--write]';
const PROFILES = '.delegate/profiles';
const ALL = Object.keys(MEASURES);

const flags = beginCommand(USAGE, {
  only: { type: 'string', default: ALL.join() },
  quick: { type: 'boolean', default: false },
  profile: { type: 'boolean', default: false },
  write: { type: 'boolean', default: false },
});
const asked = flags.only.split(',').map((name) => name.trim());
const unknown = asked.find((name) => !ALL.includes(name));
if (unknown !== undefined) refuse(USAGE, `No measure "${unknown}". Choose from: ${ALL.join(', ')}.`);
if (flags.write && flags.profile) {
  refuse(USAGE, 'Profiling slows our worker, so its figures are not written.');
}

if (nodeIsTooOld()) process.exit(rerunOnNode22());
if (asked.some((name) => NEED_THE_PEER.includes(name))) installPeer();

const size = flags.quick ? SIZES.quick : SIZES.full;
const run = { machine: describeMachine(), quick: flags.quick, size };
printResults({ ...run, measures: await measureAll() });
if (flags.write) console.log('\nWrote bench/results.json and docs/performance.svg.');
if (flags.profile) console.log(`\nThe profiles of our workers, one for each thread, are in ${PROFILES}.`);

/**
 * A measure gets `size`; the shared `rig`, or `openRig` for one of its own; `defer`, for what must end with
 * it; and `once`, for work that several measures read, which ends with the run.
 */
function measureAll() {
  return withCleanUp(async (deferToEnd) => {
    const options = { profileFolder: flags.profile && resolve(PROFILES) };
    const done = new Map();
    const once = (work) => {
      if (!done.has(work)) done.set(work, work({ ...context, defer: deferToEnd }));
      return done.get(work);
    };
    const sharedRig = ({ defer }) => openRig(defer, options);
    const context = { size, once, rig: () => once(sharedRig), openRig: (defer) => openRig(defer, options) };

    const measures = {};
    for (const name of ALL.filter((name) => asked.includes(name))) {
      console.error(`[${Math.round(process.uptime())} s] Measuring ${name}…`);
      try {
        measures[name] = await withCleanUp((defer) => MEASURES[name]({ ...context, defer }));
        for (const { measure, value, unit } of measures[name].rows) {
          console.error(`  ${measure}: ${format(value, unit)}`);
        }
        // Written at once, so that an interrupted run keeps what it has measured.
        if (flags.write) await writeResults({ ...run, measures });
      } catch (error) {
        // The other measures take long, and are still worth having.
        console.error(error);
        process.exitCode = 1;
      }
    }
    return measures;
  });
}
