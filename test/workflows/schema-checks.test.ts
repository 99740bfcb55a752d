import { expect, it } from 'vitest';
import { agent, latch, setUp } from '../support/harness.js';
import { MAIL_GRANT, tool, TOOLS } from '../support/tools.js';

const words = { type: 'string', pattern: '^(?!\\s)(\\w+\\s?)*$' };
const ALMOST = `${'a'.repeat(64)}!`;
const CHILDREN = 32;

it('serves another tenant while the costly checks of 32 children are still waiting, and repeats nothing', async () => {
  const allAsked = latch();
  let asked = 0;
  let checked = 0;
  let charges = 0;
  const child = {
    tool: 'delegate',
    args: { target_agent_id: 'helper', task: 'child', result_schema: words },
  };
  const { start, chat, delegates, scope, model } = await setUp(
    async ({ task, step }) => {
      if (task.startsWith('root')) return { calls: Array(CHILDREN).fill(child) };
      if (task.startsWith('neighbour')) {
        // This reply arrives just after the children's, which a blocked event loop would check first.
        await allAsked.opened;
        return step === 1 ? { calls: [{ tool: 'charge', args: { note: 'one crate' } }] } : '"all paid"';
      }
      if (step > 1) checked++;
      else if (++asked === CHILDREN) allAsked.open();
      await allAsked.opened;
      return JSON.stringify(ALMOST);
    },
    {
      tools: {
        charge: tool({
          inputSchema: { properties: { note: words } },
          execute: async () => `Charge ${++charges}.`,
        }),
      },
      agents: [agent('researcher', { tools: ['charge'], delegates: ['helper'] }), agent('helper')],
    },
  );
  const neighbour = delegates.scope({ ...scope, tenantId: `${scope.tenantId}-neighbour` });
  const { delegation_id } = await neighbour.delegate({
    target_agent_id: 'researcher',
    task: 'neighbour',
    result_schema: words,
  });
  const root = await start({ task: 'root' });

  const [finished] = await neighbour.wait([delegation_id]);
  expect(checked).toBeLessThan(CHILDREN);
  expect(finished).toMatchObject({ status: 'completed', structured: 'all paid' });
  expect(model.requests.filter(({ task }) => task.startsWith('neighbour'))).toHaveLength(2);
  expect(charges).toBe(1);

  await chat.cancel(root);
  expect(await chat.wait([root])).toMatchObject([{ status: 'cancelled' }]);
});

it('denies a call whose grant cannot be checked in time, and runs the one that conforms', async () => {
  const mail = (to: string) => ({ tool: 'mail', args: { to } });
  const { run, model } = await setUp([{ calls: [mail(ALMOST), mail('bob')] }, 'Done.'], {
    tools: TOOLS,
    agents: [agent('researcher', { tools: ['mail'] })],
  });
  await run({}, { grants: [{ ...MAIL_GRANT, args_schema: { properties: { to: words } } }] });
  expect(model.requests[1].toolResults).toMatchObject([
    { isError: true, text: expect.stringContaining('No grant covers') },
    { isError: false, text: 'ok' },
  ]);
});
