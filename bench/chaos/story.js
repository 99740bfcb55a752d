/**
 * What the delegations do. Each settles one order: the host's are "0", "1" and so on, and the children of "3"
 * are "3-1" and "3-2". Every value that a delegation handles is unique to where it came from (a shared file,
 * one run of a tool, one reply of the provider), so its answer shows which of them were kept.
 */
import { createHash } from 'node:crypto';

export const STEPS = 4;
export const CHATS = 10;
/** What each reply costs, so that a tree's budget can be exact. Only its split between input and output varies. */
export const TOKENS_PER_REPLY = 100_000;

/** The rolling deploy adds the second of these agents, together with its provider and its tool. */
export const AGENTS = [
  { name: 'clerk', provider: 'first', chargeTool: 'charge' },
  { name: 'cashier', provider: 'second', chargeTool: 'debit' },
];

export const rootOf = (order) => Number.parseInt(order);
export const parentOf = (order) => /^(.+)-\d$/.exec(order)?.[1];

/** One root in eight has two children. In half of those trees, the first child has two of its own. */
export function childrenOf(order) {
  const root = rootOf(order);
  const isParent = order === `${root}` ? root % 8 === 3 : order === `${root}-1` && root % 16 === 3;
  return isParent ? [`${order}-1`, `${order}-2`] : [];
}

export const treeOf = (order) => [order, ...childrenOf(order).flatMap(treeOf)];

/** After the root at which the deploy begins, every other tree goes to the new agent. */
export const releaseFor = (order, deployAt) => (rootOf(order) > deployAt ? rootOf(order) % 2 : 0);

/** A charge needs an approval. One tree in three asks the host for each, and the others have a grant. */
export const isAttended = (order) => rootOf(order) % 3 === 0;

export function permissionFor(order, { chargeTool }) {
  if (isAttended(order)) return { attended: true };
  return {
    grants: [
      { tool: chargeTool, covered: ['approval'], grant_ref: 'standing', max_uses: treeOf(order).length },
    ],
  };
}

export function scopeOf(order) {
  return { tenantId: 'chaos', agentId: 'assistant', chatId: `chat-${rootOf(order) % CHATS}` };
}

export const taskOf = (order) => `Settle order ${order}.`;
export const orderIn = (task) => /Settle order ([\d-]+)\./.exec(task)?.[1];
export const invoicePath = (order) => `invoices/${order}.txt`;
/** A root is given a file of the host's, and a child is given its parent's invoice. */
export const sharedPath = (order) => (parentOf(order) ? invoicePath(parentOf(order)) : `orders/${order}.txt`);
export const hostText = (order) => `order-${createHash('sha256').update(order).digest('hex').slice(0, 12)}`;

export function callFor(order, agent) {
  return { target_agent_id: agent.name, task: taskOf(order), share_in: [sharedPath(order)] };
}

/** What a run of the tool returns. `serial` is the run's place in the log. */
export const resultOf = ({ kind, serial }) => `${kind}-${serial}`;
export const replyIn = (text) => Number(/^reply-(\d+)/.exec(text)?.[1]);

export function usageOf({ serial }) {
  const output_tokens = 1 + (serial % (TOKENS_PER_REPLY - 1));
  return { input_tokens: TOKENS_PER_REPLY - output_tokens, output_tokens };
}

export function answerOf(serial, invoice, receipt, childAnswers) {
  return [`reply-${serial}`, invoice, receipt, ...childAnswers.map((answer) => `(${answer})`)].join(' ');
}

/** The model. It knows nothing but its agent and the tool results that the request carries. */
export function reply({ order, step, serial }, agent, [shared, price, , receipt, ...rest]) {
  const find = (pattern, text = '') => pattern.exec(text)?.[0] ?? 'missing';
  const calling = (...calls) => ({
    text: `reply-${serial}`,
    calls: calls.map(([tool, args]) => ({ tool, args })),
  });

  switch (step) {
    case 1:
      return calling(['Read', { file_path: sharedPath(order) }], ['lookup', { order }]);
    case 2:
      return calling(
        ['Write', { file_path: invoicePath(order), content: `${find(/order-.*/, shared)} ${price}` }],
        [agent.chargeTool, { order }],
        ...childrenOf(order).map((child) => ['delegate', callFor(child, agent)]),
      );
    case 3:
      return calling(['Read', { file_path: invoicePath(order) }]);
    default: {
      const invoice = find(/order-.*/, rest.at(-1));
      const childAnswers = rest.slice(0, -1).map((report) => find(/(?<="result":")[^"]*/, report));
      return { text: answerOf(serial, invoice, find(/charge-\d+|unknown/, receipt), childAnswers) };
    }
  }
}
