import { describe, expect, it } from 'vitest';
import { agent, latch, setUp } from '../support/harness.js';
import { tool } from '../support/tools.js';

const usage = { input_tokens: 90, output_tokens: 10 };
const handOn = (...tasks: string[]) => ({
  calls: tasks.map((task) => ({ tool: 'delegate', args: { target_agent_id: 'researcher', task } })),
  usage,
});
const read = { calls: [{ tool: 'Read', args: { file_path: 'none' } }], usage };
const done = { text: 'Done.', usage };
const agents = [agent('researcher', { tools: ['Read', 'hold'], delegates: ['researcher'], maxTurns: 100 })];
const tokens = (delegation) => delegation.usage.input_tokens + delegation.usage.output_tokens;

describe('a tree’s budget', () => {
  it('costs the ancestors no history for each step of a child', async () => {
    const script = ({ task, step }) => {
      if (task === 'leaf') return step < 40 ? read : done;
      return step === 1 ? handOn(task === 'root' ? 'middle' : 'leaf') : done;
    };
    const { run, temporal } = await setUp(script, { agents, tools: { hold: tool() } });
    const root = await run({ task: 'root' });
    expect([root.status, tokens(root)]).toEqual(['completed', 4400]);
    for (const id of [root.delegation_id, ...root.children]) {
      expect((await temporal.workflow.getHandle(id).describe()).historyLength).toBeLessThan(100);
    }
  });

  it('takes back the lease of an idle grandchild, so that a busy child can spend all that is left', async () => {
    const [holding, release] = [latch(), latch<string>()];
    const hold = tool({ execute: () => (holding.open(), release.opened) });
    const script = async ({ task, step }) => {
      if (task === 'busy') return (await holding.opened, read);
      if (task === 'idle') return { calls: [{ tool: 'hold' }], usage };
      return step > 1 ? done : task === 'root' ? handOn('middle', 'busy') : handOn('idle');
    };
    const { start, chat, finished } = await setUp(script, { agents, tools: { hold } });
    const id = await start({ task: 'root' }, { tokenBudget: 3000 });
    await holding.opened;
    const [, busy] = (await chat.get(id)).children;

    // Three calls were made above and beside it.
    expect(await finished(busy)).toMatchObject({ error_code: 'budget_exceeded', progress: { steps: 27 } });
    release.open('ok');
    expect(tokens(await finished(id))).toBe(3000);
  });

  it('does not blame the tokens when it is the root’s history that is full', async () => {
    // The root's history passes the limit with its first child's start, which holds the task twice more.
    const long = { tool: 'delegate', args: { target_agent_id: 'researcher', task: 'x'.repeat(40_000) } };
    const { run, chat } = await setUp(({ task }) => (task === 'root' ? { calls: [long], usage } : done), {
      agents,
      tools: { hold: tool() },
      limits: { historyBytes: 110_000 },
    });
    const root = await run({ task: 'root' });
    expect(await chat.get(root.children[0])).toMatchObject({
      error_code: 'budget_exceeded',
      error: expect.stringContaining('above this one has grown as large as Temporal can hold'),
    });
  });
});
