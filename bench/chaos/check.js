/** Holds what the system says (`accounts`, `listed`) against what happened outside it (`log`, `faults`). Pure. */
import { isDeepStrictEqual } from 'node:util';
import { range } from '../support/flow.js';
import { lateCalls } from './late-calls.js';
import { ordersOf } from './schedule.js';
import {
  AGENTS,
  answerOf,
  childrenOf,
  hostText,
  invoicePath,
  isAttended,
  parentOf,
  releaseFor,
  resultOf,
  scopeOf,
  STEPS,
} from './story.js';

/** Each takes one delegation's evidence, and yields what is wrong with it. Only a root has no `parent`. */
const PROMISES = {
  *lost({ order, account, parent, rows }) {
    if (account.status !== 'completed') yield `It is ${account.status}: ${account.error}`;
    if (parent) {
      if (account.parent_id !== parent.delegation_id) yield 'It names another parent.';
      return;
    }
    const row = rows.find(({ delegation_id }) => delegation_id === account.delegation_id);
    if (row?.chat !== scopeOf(order).chatId) yield 'It is not listed in its chat.';
    else if (row.status !== account.status) yield `It is listed as ${row.status}.`;
  },

  *doubled({ order, account, parent, calls, rows }) {
    const ids = [account, ...calls('start'), ...calls('lookup'), ...calls('charge')];
    if (distinct(ids, 'delegation_id') > 1) yield 'It was started or run under several IDs.';
    if (rows.length > (parent ? 0 : 1)) yield `It is listed ${rows.length} times.`;
    if (account.children.length > childrenOf(order).length) {
      yield `It has ${account.children.length} children.`;
    }
  },

  *'wrong answer or files'({ order, account, parent, children, calls, run }) {
    const { result, files, replies, activities } = account;
    const shared = parent ? parent.files[invoicePath(parent.order)] : hostText(order);
    const invoices = calls('lookup').map((lookup) => `${shared} ${resultOf(lookup)}`);
    const below = children.filter((child) => !wasLeftBehind(child, account, run)).flatMap(filesInParent);
    const filesWith = (invoice) => Object.fromEntries([[invoicePath(order), invoice], ...below]);
    const invoice = invoices.find((text) => isDeepStrictEqual(files, filesWith(text)));
    if (!invoice) return yield `Its files are ${JSON.stringify(files)}.`;

    const charged = activities.some(({ kind, outcome }) => kind === 'charge' && outcome === 'ok');
    const receipts = charged ? calls('charge').map(resultOf) : ['unknown'];
    const childAnswers = children.map((child) => child.result);
    const answers = receipts.map((receipt) => answerOf(replies.at(-1), invoice, receipt, childAnswers));
    if (!answers.includes(result)) yield `Its answer is "${result}".`;
  },

  *'wrong provider'({ order, account, calls, run }) {
    const { provider } = AGENTS[releaseFor(order, run.deployAt)];
    if (distinct([{ provider }, account, ...calls('model')], 'provider') > 1) {
      yield `It did not run on the provider "${provider}" alone.`;
    }
  },

  /** A call may be tried again until its result is recorded. From then on, that result is the only one. */
  *'recorded call repeated'({ account: { activities, replies }, calls, late }) {
    const steps = activities
      .filter(({ kind, final }) => kind === 'model' && final)
      .map(({ step }) => step - 1);
    if (!isDeepStrictEqual(steps, range(STEPS))) yield `${steps.length} replies are recorded.`;
    for (const { serial, kind, delay } of late.filter((call) => call.kind !== 'charge')) {
      yield `Call ${serial} (${kind}) came ${delay} ms after its result was recorded.`;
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

  *'non-idempotent tool begun late'({ account, calls, late }) {
    const isSettled = account.activities.some(({ kind, final }) => kind === 'charge' && final);
    if (calls('charge').length > 0 && !isSettled) yield 'Its charge has no recorded outcome.';
    for (const { delay } of late.filter(({ kind }) => kind === 'charge')) {
      yield `It was charged ${delay} ms after the outcome was recorded.`;
    }
  },

  *'charged without permission'({ order, account, children, calls }) {
    const requests = calls('request');
    if (distinct(requests, 'request_id') !== Number(isAttended(order))) {
      return yield `It made ${distinct(requests, 'request_id')} requests.`;
    }
    const grant_ref = isAttended(order) ? `approval:${requests[0].request_id}` : 'standing';
    for (const charge of calls('charge')) {
      if (charge.grant_ref !== grant_ref) yield `It was charged under ${charge.grant_ref}.`;
      if (charge.serial < requests[0]?.serial) yield 'It was charged before the host had seen the request.';
    }
    if (
      !isDeepStrictEqual(account.grant_refs, [grant_ref, ...children.flatMap((child) => child.grant_refs)])
    ) {
      yield `Its record has the replays ${account.grant_refs}.`;
    }
  },

  *'idempotency key changed'({ calls }) {
    if (distinct(calls('lookup'), 'key') > 1) yield 'The runs of its lookup had different keys.';
  },

  *'not delivered under one ID'({ order, account, parent, calls, run }) {
    if (parent) return;
    const deliveries = calls('delivery');
    if (!deliveries.some(({ answered }) => answered)) return yield 'No handler ran to its end.';
    if (account.delivery !== 'delivered') yield `Its delivery reads ${account.delivery}.`;
    if (distinct(deliveries, 'delivery_id') > 1) yield 'It came under several delivery IDs.';
    if (run.log.some((call) => call.order !== order && call.delivery_id === deliveries[0].delivery_id)) {
      yield 'Another delegation came under its delivery ID.';
    }
    // A child inherits its root's metadata, so a child that was delivered would show here.
    if (deliveries.some(({ result }) => result !== account.result)) yield 'Another result was delivered.';
  },

  *'usage does not add up'({ account, children, calls }) {
    const { usage, tree_usage, step_usage, replies, activities } = account;
    for (const [index, serial] of replies.entries()) {
      const requests = calls('model').filter(({ step }) => step === index + 1);
      const kept = requests.filter((call) => call.serial === serial).map((call) => call.usage);
      const failed = requests.filter((call) => call.fault && call.usage).map((call) => call.usage);
      const addsUp = (parts) => isSumOf(step_usage[index], parts);
      if (addsUp([...kept, ...failed]) || (addsUp(kept) && lostAnAttempt(activities, index + 1))) continue;
      yield `Step ${index + 1} counts ${JSON.stringify(step_usage[index])}, which the provider did not meter.`;
    }
    if (!isSumOf(usage, step_usage)) yield 'Its record’s usage is not the sum of its events.';
    if (!isSumOf(tree_usage, [usage, ...children.map((child) => child.tree_usage)])) {
      yield 'Its total is not the sum of its own usage and its children’s.';
    }
  },
};

export const CHECKS = [...Object.keys(PROMISES), 'process crashed'];

/** Every violation, as `{ check, detail }`. */
export function check(run) {
  const accounts = new Map(run.accounts.map((account) => [account.order, account]));
  const isReadable = (order) => accounts.has(order) && !accounts.get(order).unreadable;

  const violationsOf = (order) => {
    const violation = (check, detail) => ({ check, detail: `Delegation ${order}: ${detail}` });
    const account = accounts.get(order);
    if (!isReadable(order)) return [violation('lost', account?.unreadable ?? 'It never started.')];
    // It is checked against its parent and its children, so a loss of one of them is all that can be said.
    if (![parentOf(order) ?? order, ...childrenOf(order)].every(isReadable)) {
      return [
        violation('lost', `Its parent or a child is missing. It is ${account.status}: ${account.error}`),
      ];
    }

    const own = run.log.filter((call) => call.order === order);
    const evidence = {
      run,
      order,
      account,
      parent: accounts.get(parentOf(order)),
      children: childrenOf(order).map((child) => accounts.get(child)),
      calls: (kind) => own.filter((call) => call.kind === kind),
      late: lateCalls(account, own, run.faults).filter(({ excused }) => !excused),
      rows: run.listed.filter((row) => row.order === order),
    };
    return Object.entries(PROMISES).flatMap(([check, breaches]) =>
      [...breaches(evidence)].map((detail) => violation(check, detail)),
    );
  };
  return [
    ...ordersOf(run.delegations).flatMap(violationsOf),
    ...run.crashes.map((detail) => ({ check: 'process crashed', detail })),
  ];
}

function filesInParent({ delegation_id, files }) {
  return Object.entries(files).map(([path, text]) => [`.delegations/${delegation_id}/${path}`, text]);
}

/** A parent does not wait long for a failing store. It leaves the child's files with the child, and says so. */
function wasLeftBehind(child, parent, { faults }) {
  const [ended, wentOn] = [child.activities.at(-1)?.at, parent.activities.at(-1)?.at];
  return (
    parent.warnings.some(
      (warning) => warning.includes(child.delegation_id) && warning.includes('The store'),
    ) &&
    faults.some(({ name, from, until }) => name === 'outage of the store' && ended <= until && from <= wentOn)
  );
}

/**
 * Whether Temporal may have given up on an attempt at the step, which loses what that attempt was told of its
 * usage. A step meets one provider fault at most, so a second attempt after that fault shows that none was lost.
 */
function lostAnAttempt(activities, step) {
  const { attempt, previous_failure } = activities.find((activity) => activity.step === step) ?? {};
  return attempt > (previous_failure === 'provider_error' ? 2 : 1);
}

function isSumOf(total, parts) {
  const sum = (field) => parts.reduce((tokens, part) => tokens + (part?.[field] ?? 0), 0);
  return total !== undefined && Object.entries(total).every(([field, tokens]) => tokens === sum(field));
}

const distinct = (items, field) => new Set(items.map((item) => item[field])).size;
