/**
 * What delegation number `n` does. Every value that it handles is unique to where it came from (a shared
 * file, one run of a tool, one reply of the provider), so its answer shows which of them were kept.
 */
import { createHash } from 'node:crypto';

export const STEPS = 4;
export const CHATS = 10;

export const scopeOf = (n) => ({ tenantId: 'chaos', agentId: 'assistant', chatId: `chat-${n % CHATS}` });
export const taskOf = (n) => `Settle order ${n}.`;
export const numberIn = (task) => Number(/Settle order (\d+)\./.exec(task)?.[1]);
export const orderPath = (n) => `orders/${n}.txt`;
export const invoicePath = (n) => `invoices/${n}.txt`;
export const orderOf = (n) => `order-${createHash('sha256').update(String(n)).digest('hex').slice(0, 12)}`;

/** What a run of the tool returns. `serial` is the run's place in the log. */
export const resultOf = ({ kind, serial }) => `${kind}-${serial}`;
export const replyIn = (text) => Number(/^reply-(\d+)/.exec(text)?.[1]);

/** The model. It knows nothing but the tool results that the request carries. */
export function reply({ n, step, serial }, results) {
  const find = (pattern, text = '') => pattern.exec(text)?.[0] ?? 'missing';
  const [order, price, , receipt, invoice] = results;
  const text = `reply-${serial}`;
  const usage = { input_tokens: 1000 + serial, output_tokens: 1 + (serial % 97) };
  const calling = (...calls) => ({ text, usage, calls: calls.map(([tool, args]) => ({ tool, args })) });

  switch (step) {
    case 1:
      return calling(['Read', { file_path: orderPath(n) }], ['lookup', { n }]);
    case 2: {
      const content = `${find(/order-\w+/, order)} ${price}`;
      return calling(['Write', { file_path: invoicePath(n), content }], ['charge', { n }]);
    }
    case 3:
      return calling(['Read', { file_path: invoicePath(n) }]);
    default:
      return { text: `${text} ${find(/order-.*/, invoice)} ${find(/charge-\d+|unknown/, receipt)}`, usage };
  }
}
