import { expect, test } from 'vitest';
import { CAPPED_CHECKS, checkCapped } from '../bench/chaos/capped/check.js';
import { FAULTS, makeSchedule } from '../bench/chaos/capped/faults.js';

/** Ten delegations that ran five at a time, in order. */
function soundEvidence(): any {
  const orders = Array.from({ length: 10 }, (_, order) => order);
  return {
    delegations: 10,
    roots: orders.map((order) => ({
      order,
      sent_at: order,
      in_line_at: order,
      status: 'completed',
      tokens: 1,
    })),
    calls: orders.map((order) => ({ order, at: order < 5 ? 100 : 200, closed_at: order < 5 ? 190 : 290 })),
    ledger: { accounts: [], day: '1970-01-01', spent: { tokens: 10 } },
    crashes: [],
    continued: 0,
  };
}

const ALTERATIONS: Record<keyof typeof CAPPED_CHECKS, (evidence: any) => unknown> = {
  'over the cap': ({ calls }) => (calls[0].closed_at = 201),
  'out of order': ({ calls }) => ([calls[0].order, calls[9].order] = [9, 0]),
  'not completed': ({ roots }) => Object.assign(roots[3], { status: 'failed', error_code: 'terminated' }),
  'place leaked': ({ ledger }) => ledger.accounts.push({ delegation_id: 'a', state: 'running' }),
  'tokens miscounted': ({ ledger }) => (ledger.spent.tokens = 11),
  'not put to the test': (evidence) => (evidence.calls = evidence.calls.slice(0, 4)),
  crashed: ({ crashes }) => crashes.push('A worker ended by itself.'),
};

test.each(Object.keys(CAPPED_CHECKS))('the capped tenant’s check "%s" fails on altered evidence', (name) => {
  const evidence = soundEvidence();
  expect(checkCapped(evidence)).toEqual([]);
  ALTERATIONS[name](evidence);
  expect(new Set(checkCapped(evidence).map(({ check }) => check))).toEqual(new Set([name]));
});

test('the capped tenant meets every fault in each hundred delegations', () => {
  const names = makeSchedule(1, 200).map(({ name }) => name);
  expect(names.toSorted()).toEqual([...FAULTS, ...FAULTS].map(({ name }) => name).toSorted());
});
