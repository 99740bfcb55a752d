/**
 * What goes wrong for the capped tenant. A fault begins while a model call is held open, and the call goes on when
 * the fault is over. `inflict(call, world)` resolves then.
 */
import { createHash } from 'node:crypto';
import { persist, range, until } from '../../support/flow.js';
import { scopeOf } from './story.js';

const ROOTS_PER_ROUND = 100;
/** No fault begins at the last roots, so that every fault finds a queue. */
const FAULTY_SHARE = 0.8;

const kill =
  (signal) =>
  (call, { cluster }) =>
    cluster.memberWith(call.pid)?.kill(signal);

async function killServer(_, { cluster }) {
  await cluster.server.kill('SIGKILL');
  await until('the server to come back', () => cluster.server.isServing);
}

const cancel = ({ order, delegation_id }, { delegates }) =>
  persist(() => delegates.scope(scopeOf(order)).cancel(delegation_id));
const terminate = ({ delegation_id }, { temporal }) => temporal.workflow.getHandle(delegation_id).terminate();

/** The held call is never answered, so it counts against the cap until its worker hangs up. */
const whileRunning = (stop) => async (call, world) => {
  const root = await until('the start to be reported', () => world.roots.get(call.order));
  root.stopped = true;
  await stop(root, world);
  await until('the call to be given up', () => call.closed_at);
};

/** With nothing queued it returns false, and is tried again at a later call. */
const whileQueued = (stop) => async (_, world) => {
  const { accounts } = await world.ledger();
  const queued = accounts.findLast((account) => account.state === 'queued');
  const root = [...world.roots.values()].find(({ delegation_id }) => delegation_id === queued?.delegation_id);
  if (!root) return false;
  root.stopped = true;
  // It may have run to its end meanwhile.
  await stop(root, world).catch(() => undefined);
};

export const FAULTS = [
  { name: 'SIGKILL of a worker', inflict: kill('SIGKILL') },
  { name: 'SIGTERM of a worker', inflict: kill('SIGTERM') },
  { name: 'SIGKILL of the server', inflict: killServer },
  { name: 'cancel of a running delegation', inflict: whileRunning(cancel) },
  { name: 'cancel of a queued delegation', inflict: whileQueued(cancel) },
  { name: 'termination of a running delegation', inflict: whileRunning(terminate) },
  { name: 'termination of a queued delegation', inflict: whileQueued(terminate) },
  { name: 'termination of the ledger', inflict: (_, world) => world.ledgerHandle.terminate() },
];

/** Whole rounds of the faults, each round in an order of its own. A fault is due from the root `from` on. */
export function makeSchedule(seed, delegations) {
  const rank = (round, { name }) =>
    createHash('sha256').update(`${seed}:${round}:${name}`).digest().readUInt32BE();
  return range(Math.ceil(delegations / ROOTS_PER_ROUND))
    .flatMap((round) => FAULTS.toSorted((one, other) => rank(round, one) - rank(round, other)))
    .map((fault, index, { length }) => ({
      ...fault,
      from: ((index + 1) / length) * FAULTY_SHARE * delegations,
    }));
}
