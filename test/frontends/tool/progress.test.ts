import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { stepCountIs, streamText } from 'ai';
import { expect, it, onTestFinished } from 'vitest';
import { answerMcpRequest } from '../../../src/frontends/mcp/http.js';
import { createMcpServer } from '../../../src/frontends/mcp/server.js';
import { toAiSdkTool } from '../../../src/frontends/tool/ai-sdk.js';
import { scriptedModel } from '../../../src/testing/scripted-model.js';
import { agent, latch, setUp } from '../../support/harness.js';
import { TOOLS } from '../../support/tools.js';
import { connectClient } from '../mcp/clients.js';

const SYNC = { target_agent_id: 'researcher', task: 'Count.', mode: 'sync' };
const REPORTS = [
  ['researcher has taken the task', true],
  ['Writing: Let me look.', false],
  ['Started browse https://example.com', false],
  ['Finished browse https://example.com', false],
] as const;

/** A run that reads an untrusted page. It takes each step only when the reports before it have been `heard`. */
async function setUpBrowsing() {
  const steps = [latch(), latch()];
  const calls = [{ tool: 'browse', args: { url: 'https://example.com' } }];
  const { chat } = await setUp(
    ({ step }) =>
      steps[step - 1]!.opened.then(() => (step === 1 ? { text: 'Let me look.', calls } : 'Three.')),
    { tools: TOOLS, agents: [agent('researcher', { tools: ['browse'] })] },
  );
  return { chat, heard: (count: number) => steps[[1, REPORTS.length].indexOf(count)]?.open() };
}

it.each(['legacy', 'auto'] as const)(
  'notifies an MCP client (%s) of progress, and marks what is tainted',
  async (mode) => {
    const { chat, heard } = await setUpBrowsing();
    const mcp = () => createMcpServer(chat, { trustedHost: true, logError: console.error });
    const server = createServer((request, response) =>
      answerMcpRequest(mcp, request, response, console.error),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close().closeAllConnections());
    const url = new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`);
    const { client } = await connectClient(new StreamableHTTPClientTransport(url), mode);
    const seen: object[] = [];
    const onprogress = (progress: object) => heard(seen.push(progress));

    const result = await client.callTool({ name: 'delegate', arguments: SYNC }, { onprogress });
    expect(result.structuredContent).toMatchObject({ result: 'Three.' });
    expect(seen.slice(0, REPORTS.length)).toMatchObject(
      REPORTS.map(([message, first_party], index) => ({
        progress: index + 1,
        message: first_party ? message : `[untrusted] ${message}`,
        _meta: { first_party },
      })),
    );
  },
);

it('streams the AI SDK preliminary results with their taint, and shows the model only the last', async () => {
  const { chat, heard } = await setUpBrowsing();
  const host = scriptedModel([{ calls: [{ tool: 'delegate', args: SYNC }] }, 'Done.']);
  const tools = { delegate: toAiSdkTool(await chat.tool(), { preliminary: true }) };
  const reply = streamText({
    model: host.languageModel('host'),
    prompt: 'Hi.',
    tools,
    stopWhen: stepCountIs(3),
  });
  const seen: unknown[] = [];
  for await (const part of reply.fullStream) {
    if (part.type === 'tool-result' && part.preliminary) heard(seen.push(part.output));
  }

  expect(seen.slice(0, REPORTS.length)).toMatchObject(
    REPORTS.map(([message, first_party]) => ({ content: { message }, first_party })),
  );
  expect(host.requests[1]!.toolResults.map(({ text }) => JSON.parse(text).result)).toEqual(['Three.']);
});

it('returns the result although the listener throws', async () => {
  const reply = latch<string>();
  const { chat } = await setUp(() => reply.opened);
  const onProgress = () => {
    reply.open('Three.');
    throw new Error('The socket is closed.');
  };
  expect(await (await chat.tool()).call(SYNC, { onProgress })).toMatchObject({
    content: { result: 'Three.' },
  });
});
