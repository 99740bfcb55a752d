import { mkdir, writeFile } from 'node:fs/promises';
import { beginCommand, describeMachine, refuse } from '../support/command.js';
import { checkCapped } from './capped/check.js';
import { printCapped } from './capped/report.js';
import { runCapped } from './capped/run.js';
import { check } from './check.js';
import { printReport } from './report.js';
import { runChaos } from './run.js';

const USAGE = 'npm run chaos -- [--seed N] [--delegations N] [--only faults|quotas]';
/** Each part has a cluster of its own. */
const PARTS = {
  faults: { run: runChaos, check, print: printReport },
  quotas: { run: runCapped, check: checkCapped, print: printCapped },
};

const flags = beginCommand(USAGE, {
  seed: { type: 'string', default: '1' },
  delegations: { type: 'string', default: '500' },
  only: { type: 'string', default: Object.keys(PARTS).join() },
});
const [seed, delegations] = ['seed', 'delegations'].map((name) =>
  /^[1-9]\d{0,8}$/.test(flags[name])
    ? Number(flags[name])
    : refuse(USAGE, `--${name} must be a whole number from 1 to 999999999.`),
);

const asked = flags.only.split(',');
if (!asked.every((name) => Object.hasOwn(PARTS, name))) {
  refuse(USAGE, `--only takes any of: ${Object.keys(PARTS).join(', ')}.`);
}

for (const name of asked) await runPart(name, PARTS[name]);

async function runPart(name, part) {
  console.log(`Seed ${seed}, ${name}: ${delegations} delegations, on ${describeMachine()}`);
  const began = process.uptime();
  const seconds = () => Math.round(process.uptime() - began);
  let shown = 0;
  const evidence = await part.run({
    seed,
    delegations,
    onProgress(done) {
      if (done - shown < delegations / 10) return;
      shown = done;
      console.error(`${done} done after ${seconds()} s`);
    },
  });
  const violations = part.check(evidence);
  part.print(evidence, violations);
  console.log(`\nViolations: ${violations.length}. The run took ${seconds()} s.\n`);
  if (violations.length === 0) return;

  const file = `.delegate/chaos-${name}-${seed}.json`;
  await mkdir('.delegate', { recursive: true });
  await writeFile(file, JSON.stringify({ violations, ...evidence }));
  console.log(`The evidence is in ${file}.`);
  process.exitCode = 1;
}
