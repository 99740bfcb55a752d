import { mkdir, writeFile } from 'node:fs/promises';
import { beginCommand, describeMachine, refuse } from '../support/command.js';
import { check } from './check.js';
import { printReport } from './report.js';
import { runChaos } from './run.js';

const USAGE = 'npm run chaos -- [--seed N] [--delegations N]';

const flags = beginCommand(USAGE, {
  seed: { type: 'string', default: '1' },
  delegations: { type: 'string', default: '500' },
});
const [seed, delegations] = ['seed', 'delegations'].map((name) =>
  /^[1-9]\d{0,8}$/.test(flags[name])
    ? Number(flags[name])
    : refuse(USAGE, `--${name} must be a whole number from 1 to 999999999.`),
);

console.log(`Seed ${seed}: ${delegations} delegations, on ${describeMachine()}`);
let shown = 0;
const evidence = await runChaos({
  seed,
  delegations,
  onProgress(done) {
    if (done - shown < delegations / 10) return;
    shown = done;
    console.error(`${done} delivered after ${Math.round(process.uptime())} s`);
  },
});
const violations = check(evidence);
printReport(evidence, violations);
console.log(`\nViolations: ${violations.length}. The run took ${Math.round(process.uptime())} s.`);

if (violations.length > 0) {
  const file = `.delegate/chaos-${seed}.json`;
  await mkdir('.delegate', { recursive: true });
  await writeFile(file, JSON.stringify({ violations, ...evidence }));
  console.log(`The evidence is in ${file}.`);
  process.exitCode = 1;
}
