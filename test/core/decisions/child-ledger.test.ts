import { expect, it } from 'vitest';
import { ChildLedger } from '../../../src/core/decisions/child-ledger.js';

const state = (ledger: ChildLedger) => [ledger.spent(), ledger.leased(), ledger.leaseholders()];

it('holds a lease until its child gives it back or ends', () => {
  const ended = new Set<string>();
  const ledger = new ChildLedger(ended);
  for (const child of ['a', 'b']) {
    ledger.report(child, 10, { keepsLease: false });
    ledger.lease(child, 100);
  }
  expect(state(ledger)).toEqual([20, 200, ['a', 'b']]);

  ledger.report('a', 50, { keepsLease: true });
  expect(state(ledger)).toEqual([60, 160, ['a', 'b']]);
  ledger.report('a', 500, { keepsLease: true });
  expect(state(ledger)).toEqual([510, 100, ['a', 'b']]);
  ledger.report('a', 500, { keepsLease: false });
  ledger.lease('a', 0);
  expect(state(ledger)).toEqual([510, 100, ['b']]);

  ledger.free('b');
  expect(state(ledger)).toEqual([510, 0, []]);
  ended.add('b');
  ledger.report('b', 70, { keepsLease: false });
  ledger.lease('b', 100);
  expect(state(ledger)).toEqual([500, 0, []]);
});
