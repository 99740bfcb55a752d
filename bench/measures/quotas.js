/** What quotas cost: the same worker and workloads, with a ledger and without one. */
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { openContender, scopeOf } from '../contenders/contenders.js';
import { fetchingPages, ONE_STEP, STANDARD } from '../contenders/workloads.js';
import { range, until } from '../support/flow.js';
import { alternate, mapValues, median, millisecondsOf } from '../support/statistics.js';
import { atMost, figure } from './row.js';
import { IN_FLIGHT } from './speed.js';

const ROOMY = { maxRunning: 2 * IN_FLIGHT, tokensPerDay: 50_000_000 };
/** Half of the delegations in flight have to queue. */
const TIGHT = { ...ROOMY, maxRunning: IN_FLIGHT / 2 };
/** A contender runs several in a row, so that the work that follows an ending slows its own next run. */
const IN_A_ROW = 5;

export async function quotas({ rig: openRig, defer, size }) {
  const rig = await openRig();
  const open = (quotas) => openContender({ ...rig, settings: { ...rig.settings, quotas } }, defer, 'ours');
  const contenders = { without: await open(undefined), with: await open(ROOMY) };

  const messages = {
    short: await ledgerMessages(rig, contenders.with, 5),
    long: await ledgerMessages(rig, contenders.with, size.longSteps),
  };
  await alternate(contenders, 1, (contender) => runMany(contender, STANDARD, size.warmUp));
  const times = await alternate(contenders, Math.ceil((2 * size.samples) / IN_A_ROW), timeInARow);
  const latency = mapValues(times, (samples) => median(samples.flat()));

  contenders.queueing = await open(TIGHT);
  await runMany(contenders.queueing, ONE_STEP, size.warmUp);
  const rate = async (contender) =>
    (size.batch / (await millisecondsOf(() => runMany(contender, ONE_STEP, size.batch)))) * 1000;
  const starts = mapValues(await alternate(contenders, size.rounds, rate), median);

  return {
    data: { latency, messages, starts },
    rows: [
      figure('standard with quotas, p50', latency.with, 'ms'),
      atMost('against the same without', latency.with / latency.without, '×', 1.25),
      figure('messages to the ledger for 5 steps', messages.short, ''),
      atMost(`for ${size.longSteps} steps`, messages.long, '', messages.short),
      figure('starts of one tenant, with a place free', starts.with, '/s'),
      figure('when half have to queue', starts.queueing, '/s'),
      figure('without quotas', starts.without, '/s'),
    ],
  };
}

function runMany(contender, workload, count) {
  return pLimit(IN_FLIGHT).map(range(count), () => contender.run(workload));
}

function timeInARow(contender) {
  return pLimit(1).map(range(IN_A_ROW), () => millisecondsOf(() => contender.run(STANDARD)));
}

/** The signals and updates that one run adds to the ledger's history. */
async function ledgerMessages({ temporal }, contender, steps) {
  const tenantKey = createHash('sha256')
    .update(JSON.stringify([scopeOf().tenantId]))
    .digest('hex');
  const ledger = temporal.workflow.getHandle(`delegate-quota:${contender.taskQueue}:${tenantKey}`);
  const isMessage = (event) =>
    event.workflowExecutionSignaledEventAttributes ?? event.workflowExecutionUpdateAcceptedEventAttributes;
  const count = async () => (await ledger.fetchHistory()).events.filter(isMessage).length;

  // The ledger starts with the tenant's first delegation.
  const before = await count().catch(() => 0);
  await contender.run(fetchingPages(steps));
  await until(
    'the ledger to hear of the ending',
    async () => (await ledger.query('ledger')).accounts.length === 0,
  );
  return (await count()) - before;
}
