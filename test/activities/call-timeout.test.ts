import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { createWorker } from '../../src/worker/index.js';
import { folderWith } from '../support/folders.js';
import { agent, forever, setUp } from '../support/harness.js';
import { tool } from '../support/tools.js';

const urlOf = (name: string) => JSON.stringify(pathToFileURL(createRequire(import.meta.url).resolve(name)));
const HANGING_SERVER = `
  const { McpServer } = await import(${urlOf('@modelcontextprotocol/sdk/server/mcp.js')});
  const { StdioServerTransport } = await import(${urlOf('@modelcontextprotocol/sdk/server/stdio.js')});
  const server = new McpServer({ name: 'slow', version: '1' });
  for (const name of ['first', 'second']) server.registerTool(name, {}, () => new Promise(() => {}));
  await server.connect(new StdioServerTransport());`;

const calling = (names: string[]) => [{ calls: names.map((name) => ({ tool: name })) }, 'Done.'];

it('stops a call at its tool’s timeout, tells the model what is known, and goes on', async () => {
  const signals: AbortSignal[] = [];
  const hanging = (more: object) =>
    tool({ timeoutSeconds: 0.2, execute: (_, { signal }) => (signals.push(signal), forever()), ...more });
  const tools = {
    charge: hanging({}),
    lookup: hanging({ idempotent: true }),
    draft: hanging({
      workspace: true,
      capabilities: ['local-write'],
      execute: (_, { workspace }) => workspace.write('half.md', 'Half').then(forever),
    }),
    quick: tool({ timeoutSeconds: 60 }),
  };
  const names = Object.keys(tools);
  const { run, model, chat } = await setUp(calling(names), {
    tools,
    agents: [agent('researcher', { tools: names })],
  });

  const { delegation_id, status } = await run();
  expect(status).toBe('completed');
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  expect(model.requests[1].toolResults).toMatchObject([
    {
      isError: true,
      text: expect.stringMatching(/charge did not answer within its limit of 0.2 s.*unknown/),
    },
    { isError: true, text: expect.stringMatching(/lookup did not answer.*safe to call again/) },
    { isError: true, text: expect.stringContaining('The workspace is as it was') },
    { isError: false, text: 'ok' },
  ]);
  const out = folderWith();
  await chat.collect(delegation_id, out);
  expect(readdirSync(out)).toEqual([]);
});

it('takes an MCP tool’s own timeout before its server’s', async () => {
  const { run, model } = await setUp(calling(['mcp__slow__first', 'mcp__slow__second']), {
    agents: [agent('researcher', { tools: ['mcp__slow'] })],
    mcpServers: {
      slow: {
        command: process.execPath,
        args: ['--input-type=module', '--eval', HANGING_SERVER],
        capabilities: [],
        timeoutSeconds: 0.2,
        tools: { second: { timeoutSeconds: 0.3 } },
      },
    },
  });

  expect((await run()).status).toBe('completed');
  expect(model.requests[1].toolResults.map(({ text }) => text)).toEqual([
    expect.stringMatching(/limit of 0.2 s.*unknown/),
    expect.stringMatching(/limit of 0.3 s.*unknown/),
  ]);
});

it.each([0, -1, 1e9, '5'])('refuses %j as a timeout', async (timeoutSeconds: any) => {
  await expect(createWorker({ tools: { slow: tool({ timeoutSeconds }) } })).rejects.toThrow(
    'tools.slow.timeoutSeconds',
  );
});
