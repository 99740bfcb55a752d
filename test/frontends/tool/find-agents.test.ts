import { InMemoryTransport } from '@modelcontextprotocol/client';
import { expect, it } from 'vitest';
import { createMcpServer } from '../../../src/frontends/mcp/server.js';
import type { Chat } from '../../../src/index.js';
import { agent, setUp } from '../../support/harness.js';
import { connectClient } from '../mcp/clients.js';

async function overMcp(chat: Chat) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  await createMcpServer(chat, { trustedHost: false, logError: console.error }).connect(far);
  const { client, call } = await connectClient(near);
  return { client, call, description: (await client.listTools()).tools[0]!.description! };
}

it('names six wordy agents in the first 2 KB over MCP, and sends instructions', async () => {
  const names = ['planner', 'reviewer', 'tester', 'writer', 'debugger', 'researcher'];
  const agents = names.map((name) =>
    agent(name, { description: `The ${name}. ${'Très utile. '.repeat(80)}` }),
  );
  const { chat } = await setUp([], { agents });
  const { client, description } = await overMcp(chat);
  expect(Buffer.byteLength(description)).toBeLessThanOrEqual(2048);
  for (const name of names) expect(description).toContain(`- ${name}: The ${name}. Très utile.`);
  expect(client.getInstructions()).toMatch(/^Use the tool "delegate".{100,400}$/);
});

it('keeps descriptions and errors short with 800 agents, and finds every one that the caller may use', async () => {
  const names = Array.from({ length: 800 }, (_, index) => `specialist-${799 - index}`);
  const agents = [
    ...names.map((name) =>
      agent(name, name === 'specialist-3' ? { description: 'Audits VAT returns.' } : {}),
    ),
    agent('payroll', { description: 'Audits VAT too.', callers: ['accountant'] }),
  ];
  const { chat } = await setUp([], { agents });
  const { call, description } = await overMcp(chat);
  const tool = await chat.tool();
  for (const text of [description, tool.description]) {
    expect(Buffer.byteLength(text)).toBeLessThanOrEqual(2048);
    expect(text).toMatch(/action "agents".*and \d+ more$/s);
  }
  for (const target_agent_id of ['nobody', '']) {
    const { content } = await call({ target_agent_id, task: 'Count.' });
    expect(content.error).toMatch(/Choose one of: specialist.{1000,1500} more\.$/);
  }

  const find = async (args: object): Promise<any> => (await tool.call({ action: 'agents', ...args })).content;
  const namesIn = (page: { agents: { name: string }[] }) => page.agents.map(({ name }) => name);
  const seen: string[] = [];
  for (let cursor = ''; cursor !== null;) {
    const page = await find({ cursor });
    expect(JSON.stringify(page).length).toBeLessThan(17_000);
    seen.push(...namesIn(page));
    cursor = page.next_cursor;
  }
  expect(seen.toSorted()).toEqual(names.toSorted());
  expect(namesIn(await find({ query: 'who audits vat' }))).toEqual(['specialist-3']);
  expect(namesIn(await find({ query: 'Specialist 7' }))[0]).toBe('specialist-7');
  expect(await find({ query: 'payroll' })).toMatchObject({ agents: [], total: 0, next_cursor: null });
  expect(await find({ cursor: 'next' })).toMatchObject({ error_code: 'invalid_argument' });
});
