/** One tenant with a cap. Each of its delegations takes two steps, and some hand work to two children. */
export const TENANT = 'capped';
export const QUOTAS = { maxRunning: 5, tokensPerDay: 100_000_000 };
export const HOSTS = 2;
const CHATS = 7;
const USAGE = { input_tokens: 90, output_tokens: 10 };

export const scopeOf = (order) => ({
  tenantId: TENANT,
  agentId: 'assistant',
  chatId: `chat-${order % CHATS}`,
});
export const callFor = (order, part = '') => ({
  target_agent_id: 'clerk',
  task: `Settle order ${order}${part}.`,
});
export const orderIn = (task) => Number(/order (\d+)/.exec(task)[1]);

export function reply(task, step) {
  const order = orderIn(task);
  if (step > 1) return { text: 'Settled.', usage: USAGE };
  const isParent = order % 10 === 3 && !task.includes('part');
  const calls = isParent
    ? [', part A', ', part B'].map((part) => ({ tool: 'delegate', args: callFor(order, part) }))
    : [{ tool: 'Glob', args: { pattern: '*' } }];
  return { calls, usage: USAGE };
}
