import { expect, test } from 'vitest';
import { z } from 'zod';
import { CAPABILITIES } from '../../src/core/capabilities.js';
import { defineTool, type ToolConfig } from '../../src/worker/config/define.js';
import { loadConfig } from '../../src/worker/config/load-config.js';
import { BUILT_IN_TOOLS } from '../../src/worker/config/tool-selection.js';
import { deploy, refusal, toolContext } from './config/project.js';

async function open(send: ToolConfig) {
  return (await (await deploy({ tools: { send } })).externalTool('send'))!;
}

test('an agent has the tools that it lists, or else the built-in ones', async () => {
  const deployment = await deploy({
    tools: { send: { description: 'Sends.', execute: () => '' } },
    agents: [
      { name: 'plain', instructions: '' },
      { name: 'mailer', instructions: '', tools: ['send', 'Read'] },
    ],
  });
  expect((await deployment.toolsOf('plain')).map(({ name }) => name)).toEqual(BUILT_IN_TOOLS);
  expect(await deployment.toolsOf('mailer')).toMatchObject([
    { name: 'send', kind: 'external', capabilities: CAPABILITIES, taints: true, requires_approval: true },
    { name: 'Read', kind: 'workspace' },
  ]);
  expect(await deployment.toolsOf('nobody')).toEqual([]);
  expect(await deployment.externalTool('constructor')).toBeUndefined();
});

test.each([
  ['zod', z.object({ to: z.string() })],
  ['JSON Schema', { properties: { to: { type: 'string' } }, required: ['to'] }],
])('arguments are checked by %s before the tool runs', async (_kind, inputSchema) => {
  const calls: unknown[] = [];
  const tool = await open({ description: '', inputSchema, execute: (...call) => calls.push(call) });
  expect(tool.spec.input_schema).toEqual({
    type: 'object',
    properties: { to: { type: 'string' } },
    required: ['to'],
  });

  const context = toolContext();
  await expect(tool.run({ to: 1 }, context)).rejects.toThrow(/send was not run: .*to.*string/);
  await tool.run({ to: 'Bob' }, context);
  expect(calls).toEqual([[{ to: 'Bob' }, context]]);
});

test('execute gets what zod made of the arguments', async () => {
  const inputSchema = z.object({ copies: z.number().default(2) });
  const tool = await open(
    defineTool({ description: '', inputSchema, execute: ({ copies }) => copies.toFixed(1) }),
  );
  expect(await tool.run({}, toolContext())).toBe('2.0');
});

test('a bare zod shape is refused, rather than taken for a schema that allows anything', async () => {
  const send = { description: '', inputSchema: { to: z.string() }, execute: () => '' };
  expect(await refusal(loadConfig({ config: { tools: { send } } }))).toContain('z.object');
});

const circular: Record<string, unknown> = {};
circular.self = circular;

test.each<[unknown, unknown]>([
  ['text', 'text'],
  [{ id: 7n }, '{"id":"7"}'],
  [false, 'false'],
  [undefined, 'null'],
  [() => 1, 'null'],
  [circular, expect.stringMatching(/^The tool ran, but/)],
])('the result %o is sent as %s', async (result, text) => {
  const tool = await open({ description: '', execute: async () => result });
  expect(await tool.run({}, toolContext())).toEqual(text);
});
