import { beforeAll, describe, expect, test } from 'vitest';
import { check, CHECKS } from '../bench/chaos/check.js';
import { runChaos } from '../bench/chaos/run.js';
import { KILLS, makeSchedule, PROVIDER_FAULTS } from '../bench/chaos/schedule.js';

let evidence: any;
beforeAll(async () => {
  evidence = await runChaos({ seed: 1, delegations: 16 });
}, 600_000);

describe('a run under faults', () => {
  test('breaks no promise', () => {
    expect(check(evidence)).toEqual([]);
  });

  test.each(KILLS)('has work in flight when the $victim gets $signal', ({ victim, signal }) => {
    const struck = expect.arrayContaining([expect.any(String)]);
    expect(evidence.kills).toContainEqual(expect.objectContaining({ victim, signal, struck }));
  });

  test.each(PROVIDER_FAULTS)('meets the provider fault %s', (fault) => {
    expect(evidence.log).toContainEqual(expect.objectContaining({ fault }));
  });

  test('takes its schedule from the seed alone', () => {
    expect(makeSchedule(1, 500)).toEqual(makeSchedule(1, 500));
    expect(makeSchedule(1, 500)).not.toEqual(makeSchedule(2, 500));
  });
});

/** A copy of the evidence, with handles on one delegation whose charge went through. */
function copyOfEvidence() {
  const all = structuredClone(evidence);
  const account = all.accounts.find(({ result }: any) => result.includes('charge-'));
  const calls = (kind: string) => all.log.filter((call: any) => call.n === account.n && call.kind === kind);
  return {
    all,
    account,
    calls,
    row: all.listed.find(({ n }: any) => n === account.n),
    repeat: (kind: string, changes = {}) =>
      all.log.push({ ...calls(kind).at(-1), serial: all.log.length, ...changes }),
    recordedAt: (kind: string) => account.recorded.findLast((call: any) => call.kind === kind).at,
  };
}
type Doctor = (copy: ReturnType<typeof copyOfEvidence>) => unknown;

const remove = (items: unknown[], item: unknown) => items.splice(items.indexOf(item), 1);

const DOCTORED: Record<string, Record<string, Doctor>> = {
  lost: {
    'never started': ({ all, account }) => remove(all.accounts, account),
    'cannot be read': ({ account }) => (account.unreadable = 'not_found'),
    failed: ({ account, row }) => (account.status = row.status = 'failed'),
    'is not listed': ({ all, row }) => remove(all.listed, row),
    'is listed in another chat': ({ row }) => (row.chat = 'another'),
    'is listed as running': ({ row }) => (row.status = 'running'),
  },
  doubled: {
    'got a second ID': ({ repeat }) => repeat('start', { delegation_id: 'another' }),
    'has a twin in the list': ({ all, row }) => all.listed.push({ ...row, delegation_id: 'another' }),
  },
  'wrong answer or files': {
    'has another’s files': ({ all, account }) =>
      (account.files = all.accounts.find((other: any) => other !== account).files),
    'has a file too many': ({ account }) => (account.files['stray.txt'] = ''),
    'quotes a charge that never ran': ({ all, calls }) => remove(all.log, calls('charge')[0]),
    'quotes a charge that is not recorded': ({ account }) =>
      (account.recorded = account.recorded.filter(({ kind }: any) => kind !== 'charge')),
  },
  'recorded call repeated': {
    'asked the model again': ({ repeat, recordedAt }) => repeat('model', { at: recordedAt('model') + 1 }),
    'ran a tool again': ({ repeat, recordedAt }) => repeat('lookup', { at: recordedAt('lookup') + 1 }),
    'carried a reply that was not recorded': ({ calls }) => (calls('model').at(-1).carried[0] += 1),
    'recorded a step twice': ({ account }) => account.recorded.push(account.recorded.at(-1)),
    'has no times to check against': ({ account }) =>
      (account.recorded = account.recorded.filter(({ kind }: any) => kind !== 'model')),
  },
  'non-idempotent tool run twice': { 'was charged twice': ({ repeat }) => repeat('charge') },
  'idempotency key changed': { 'retried under a new key': ({ repeat }) => repeat('lookup', { key: 'new' }) },
  'not delivered under one ID': {
    'reached only handlers that died': ({ calls }) =>
      calls('delivery').forEach((call: any) => (call.answered = false)),
    'still reads pending': ({ account }) => (account.delivery = 'pending'),
    'came under two IDs': ({ repeat }) => repeat('delivery', { delivery_id: 'another' }),
    'shares its delivery ID': ({ repeat }) => repeat('delivery', { n: -1 }),
    'came with another result': ({ repeat }) => repeat('delivery', { result: '' }),
  },
  'usage does not add up': {
    'has an event too few': ({ account }) => account.event_usage.pop(),
    'counts more than the provider did': ({ account }) => {
      account.usage.output_tokens += 1;
      account.event_usage[0].output_tokens += 1;
    },
  },
  'process crashed': { 'took a worker down': ({ all }) => all.crashes.push('The worker ended by itself.') },
};

describe.each(CHECKS)('the check "%s"', (name) => {
  test.each(Object.entries(DOCTORED[name]!))('fails, alone, for a delegation that %s', (_, doctor) => {
    const copy = copyOfEvidence();
    doctor(copy);
    expect(new Set(check(copy.all).map((violation: any) => violation.check))).toEqual(new Set([name]));
  });
});

test('a call that is tried again before its result is recorded is no violation', () => {
  const { all, repeat, recordedAt } = copyOfEvidence();
  for (const kind of ['model', 'lookup', 'start', 'delivery']) repeat(kind, { at: recordedAt('lookup') });
  expect(check(all)).toEqual([]);
});
