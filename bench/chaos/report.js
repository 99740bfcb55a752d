import { printTable } from '../support/command.js';
import { CHECKS } from './check.js';
import { KILLS, PROVIDER_FAULTS } from './schedule.js';
import { STEPS } from './story.js';

const CALLS = ['model', 'lookup', 'charge', 'start', 'delivery'];
const VIOLATIONS_SHOWN = 20;

const count = (items, matches) => items.filter(matches).length;

export function printReport({ delegations, log, kills, accounts }, violations) {
  printTable([
    ['Kill', 'Times', ...CALLS.map((kind) => `${kind} calls struck`)],
    ...KILLS.map(({ victim, signal }) => {
      const done = kills.filter((kill) => kill.victim === victim && kill.signal === signal);
      const struck = done.flatMap((kill) => kill.struck);
      return [`${victim} ${signal}`, done.length, ...CALLS.map((kind) => count(struck, (k) => k === kind))];
    }),
  ]);
  printTable([
    ['Provider fault', 'Times'],
    ...PROVIDER_FAULTS.map((fault) => [fault, count(log, (call) => call.fault === fault)]),
  ]);

  const made = (kind) => count(log, (call) => call.kind === kind);
  printTable([
    ['Call', 'Needed', 'Made'],
    ...CALLS.map((kind) => [kind, delegations * (kind === 'model' ? STEPS : 1), made(kind)]),
  ]);
  const unknown = count(accounts, ({ result }) => result?.endsWith('unknown'));
  console.log(`Charges whose outcome the model was told is unknown: ${unknown}`);

  printTable([
    ['Check', 'Violations'],
    ...CHECKS.map((name) => [name, count(violations, ({ check }) => check === name)]),
  ]);
  for (const { check, detail } of violations.slice(0, VIOLATIONS_SHOWN)) console.log(`[${check}] ${detail}`);
}
