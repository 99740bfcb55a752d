/** Holds what the system says (`accounts`, `listed`) against what happened outside it (`log`). Pure. */
import { isDeepStrictEqual } from 'node:util';
import { range } from '../support/flow.js';
import { invoicePath, orderOf, resultOf, scopeOf, STEPS } from './story.js';

/** Each takes one delegation's evidence, and yields what is wrong with it. */
const PROMISES = {
  *lost({ n, account, rows }) {
    if (account.status !== 'completed') yield `It is ${account.status}: ${account.error}`;
    const row = rows.find(({ delegation_id }) => delegation_id === account.delegation_id);
    if (row?.chat !== scopeOf(n).chatId) yield 'It is not listed in its chat.';
    else if (row.status !== account.status) yield `It is listed as ${row.status}.`;
  },

  *doubled({ calls, rows }) {
    if (distinct(calls('start'), 'delegation_id') > 1) yield 'Its starts gave different IDs.';
    if (rows.length > 1) yield `It is listed ${rows.length} times.`;
  },

  *'wrong answer or files'({ n, account, calls }) {
    const { result, files, replies, recorded } = account;
    const invoices = calls('lookup').map((run) => `${orderOf(n)} ${resultOf(run)}`);
    const invoice = invoices.find((text) => isDeepStrictEqual(files, { [invoicePath(n)]: text }));
    if (!invoice) return yield `Its files are ${JSON.stringify(files)}.`;
    const charged = recorded.some(({ kind }) => kind === 'charge');
    const receipts = charged ? calls('charge').map(resultOf) : ['unknown'];
    const answers = receipts.map((receipt) => `reply-${replies.at(-1)} ${invoice} ${receipt}`);
    if (!answers.includes(result)) yield `Its answer is "${result}".`;
  },

  /** A call may be tried again until its result is recorded. From then on, that result is the only one. */
  *'recorded call repeated'({ account: { recorded, replies }, calls }) {
    const steps = recorded.filter(({ kind }) => kind === 'model').map(({ step }) => step - 1);
    if (!isDeepStrictEqual(steps, range(STEPS))) yield `${steps.length} replies are recorded.`;
    for (const { kind, step, at } of recorded) {
      const late = calls(kind).find((call) => call.step === step && call.at > at);
      if (late) yield `Call ${late.serial} (${kind}) came ${late.at - at} ms after its result was recorded.`;
    }
    for (const { serial, step, carried } of calls('model')) {
      if (!isDeepStrictEqual(carried, replies.slice(0, step - 1))) {
        yield `Request ${serial} carries replies ${carried}, and those recorded are ${replies}.`;
      }
    }
  },

  *'non-idempotent tool run twice'({ calls }) {
    if (calls('charge').length > 1) yield `It was charged ${calls('charge').length} times.`;
  },

  *'idempotency key changed'({ calls }) {
    if (distinct(calls('lookup'), 'key') > 1) yield 'The runs of its lookup had different keys.';
  },

  *'not delivered under one ID'({ n, account, calls, log }) {
    const deliveries = calls('delivery');
    if (!deliveries.some(({ answered }) => answered)) return yield 'No handler ran to its end.';
    if (account.delivery !== 'delivered') yield `Its delivery reads ${account.delivery}.`;
    if (distinct(deliveries, 'delivery_id') > 1) yield 'It came under several delivery IDs.';
    if (log.some((call) => call.n !== n && call.delivery_id === deliveries[0].delivery_id)) {
      yield 'Another delegation came under its delivery ID.';
    }
    if (deliveries.some(({ result }) => result !== account.result)) yield 'Another result was delivered.';
  },

  *'usage does not add up'({ account: { usage, event_usage, replies }, calls }) {
    const metered = calls('model').flatMap((call) => (replies.includes(call.serial) && call.usage) || []);
    for (const [field, tokens] of Object.entries(usage)) {
      const [inEvents, atProvider] = [sum(event_usage, field), sum(metered, field)];
      if (tokens !== inEvents || tokens !== atProvider) {
        yield `${field}: ${tokens} in the record, ${inEvents} in its events, ${atProvider} at the provider.`;
      }
    }
  },
};

export const CHECKS = [...Object.keys(PROMISES), 'process crashed'];

/** Every violation, as `{ check, detail }`. */
export function check({ delegations, log, accounts, listed, crashes }) {
  const violationsOf = (n) => {
    const violation = (check, detail) => ({ check, detail: `Delegation ${n}: ${detail}` });
    const account = accounts.find((candidate) => candidate.n === n);
    if (!account || account.unreadable) {
      return [violation('lost', account?.unreadable ?? 'It never started.')];
    }

    const own = log.filter((call) => call.n === n);
    const calls = (kind) => own.filter((call) => call.kind === kind);
    const evidence = { n, account, calls, log, rows: listed.filter((row) => row.n === n) };
    return Object.entries(PROMISES).flatMap(([check, breaches]) =>
      [...breaches(evidence)].map((detail) => violation(check, detail)),
    );
  };
  return [
    ...range(delegations).flatMap(violationsOf),
    ...crashes.map((detail) => ({ check: 'process crashed', detail })),
  ];
}

const distinct = (calls, field) => new Set(calls.map((call) => call[field])).size;
const sum = (usages, field) => usages.reduce((total, usage) => total + (usage[field] ?? 0), 0);
