import { printTable } from '../support/command.js';
import { CHECKS } from './check.js';
import { DEPLOY, FAULTS, PROVIDER_FAULTS } from './faults.js';
import { lateCalls } from './late-calls.js';
import { AGENTS, parentOf, STEPS } from './story.js';

const VIOLATIONS_SHOWN = 20;

const count = (items, matches) => items.filter(matches).length;

/** The first table is a column of the results in docs/reliability.md. */
export function printReport(evidence, violations) {
  printTable([['Result', 'Count'], ...results(evidence, violations)]);
  printTable([
    ['Check', 'Violations'],
    ...CHECKS.map((name) => [name, count(violations, ({ check }) => check === name)]),
  ]);
  for (const { check, detail } of violations.slice(0, VIOLATIONS_SHOWN)) console.log(`[${check}] ${detail}`);
}

function results({ log, faults, accounts }, violations) {
  const completed = accounts.filter(({ status }) => status === 'completed');
  const made = (kind) => count(log, (call) => call.kind === kind);
  const taken = (detour) => completed.reduce((sum, { detours }) => sum + detours[detour], 0);
  const callsOf = ({ order }) => log.filter((call) => call.order === order);
  const late = completed.flatMap((account) => lateCalls(account, callsOf(account), faults));
  const isUnknown = ({ kind, final, outcome }) => kind === 'charge' && final && outcome !== 'ok';
  /** These put the worker's last check to the test: Temporal gave up on them before the worker woke. */
  const wentToFrozenWorker = ({ kind, pid, started_at, at }) =>
    kind === 'charge' &&
    faults.some((it) => it.stalls === 'frozen' && it.pid === pid && it.from < started_at && at < it.until);
  const faultRow = ({ name }) => {
    const inflicted = faults.filter((fault) => fault.name === name);
    const struck = inflicted.flatMap((fault) => fault.struck);
    return [`Fault: ${name} (calls in flight)`, `${inflicted.length} (${struck.length})`];
  };

  return [
    ['Delegations of the host completed', count(completed, ({ order }) => !parentOf(order))],
    ['Children and grandchildren completed', count(completed, ({ order }) => parentOf(order))],
    ['Of all these, by the new agent', count(completed, ({ provider }) => provider === AGENTS[1].provider)],
    ['Violations, over all checks', violations.length],
    ...[...FAULTS, DEPLOY].map(faultRow),
    ...PROVIDER_FAULTS.map(({ name }) => [
      `Provider fault: ${name}`,
      count(log, ({ fault }) => fault === name),
    ]),
    ['Requests to the provider (steps)', `${made('model')} (${completed.length * STEPS})`],
    ['Calls of `delegate` that returned', made('start')],
    ['Runs of `lookup`', made('lookup')],
    ['Runs of `charge`', made('charge')],
    ['Charges whose outcome was unknown', count(completed, ({ activities }) => activities.some(isUnknown))],
    [
      'Of those, given to a worker that was already frozen',
      count(completed, ({ activities }) => activities.some(wentToFrozenWorker)),
    ],
    ['Calls of the request handler', made('request')],
    ['Calls of the result handler', made('delivery')],
    ['Late requests and lookups of a stalled worker', count(late, (c) => c.excused && c.kind !== 'charge')],
    [
      'Late charges of a worker that was frozen after it took the task',
      count(late, (c) => c.excused && c.kind === 'charge'),
    ],
    ['Activities left for a new worker', taken('left_for_new_worker')],
    ['Activities that waited for the store', taken('store_retries')],
    [
      'Parents that left a child’s files behind',
      count(completed, ({ warnings }) => warnings.some(leftBehind)),
    ],
    ['Leases recalled', taken('recalls')],
  ];
}

const leftBehind = (warning) => warning.startsWith('The files of delegation');
