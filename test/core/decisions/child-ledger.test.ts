import { expect, it } from 'vitest';
import { ChildLedger } from '../../../src/core/decisions/child-ledger.js';

/** A token costs a cent. */
const spend = (tokens: number) => ({ tokens, usd: tokens / 100 });
const state = (ledger: ChildLedger) => [ledger.spent(), ledger.leased(), ledger.leaseholders()];

it('holds a lease until its child gives it back or ends', () => {
  const ended = new Set<string>();
  const ledger = new ChildLedger(ended);
  for (const child of ['a', 'b']) {
    ledger.report(child, spend(10), { keepsLease: false });
    ledger.lease(child, spend(100));
  }
  expect(state(ledger)).toEqual([spend(20), spend(200), ['a', 'b']]);

  ledger.report('a', spend(50), { keepsLease: true });
  expect(state(ledger)).toEqual([spend(60), spend(160), ['a', 'b']]);
  ledger.report('a', spend(500), { keepsLease: true });
  expect(state(ledger)).toEqual([spend(510), spend(100), ['a', 'b']]);
  ledger.report('a', spend(500), { keepsLease: false });
  expect(state(ledger)).toEqual([spend(510), spend(100), ['b']]);

  ledger.free('b');
  expect(state(ledger)).toEqual([spend(510), spend(0), []]);
  ended.add('b');
  ledger.report('b', spend(70), { keepsLease: false });
  ledger.lease('b', spend(100));
  expect(state(ledger)).toEqual([spend(500), spend(0), []]);
});
