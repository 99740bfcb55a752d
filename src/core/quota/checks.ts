/** When a ledger looks for runs that ended without saying so, and for a changed quota. */
import type { Account, CheckOrder, RunKey } from '../stored/quota.js';
import { holdsPlace } from './round.js';

const INTERVAL = { leastMs: 1000, mostMs: 10_000 };
/** Of the holders, and of the waiters. Any more take turns. */
const RUNS_IN_A_CHECK = 100;

/** Checks are frequent while a run waits, and slow down once nothing has happened for `quietMs`. */
export function checkIntervalMs(accounts: Account[], quietMs: number): number {
  if (accounts.every(({ state }) => state === 'running')) return INTERVAL.mostMs;
  return Math.min(Math.max(Math.floor(quietMs / 5), INTERVAL.leastMs), INTERVAL.mostMs);
}

/** `turn` counts the checks. */
export function toCheck(accounts: Account[], turn: number): CheckOrder {
  const part = (all: Account[]): RunKey[] => {
    const from = (turn % Math.ceil(all.length / RUNS_IN_A_CHECK)) * RUNS_IN_A_CHECK;
    return all
      .slice(from, from + RUNS_IN_A_CHECK)
      .map(({ delegation_id, run_id }) => ({ delegation_id, run_id }));
  };
  return {
    holders: part(accounts.filter(holdsPlace)),
    waiters: part(accounts.filter((account) => !holdsPlace(account))),
  };
}
