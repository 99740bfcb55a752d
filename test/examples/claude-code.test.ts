import { execFile } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, it, onTestFinished } from 'vitest';
import { connectClient, MAIN } from '../frontends/mcp/clients.js';
import { folderWith } from '../support/folders.js';
import { latch } from '../support/harness.js';
import { startProviderServer } from '../support/provider-server.js';

it("Claude Code's .mcp.json starts the project's own server, whose work a later session collects", async () => {
  const answer = latch<string>();
  const write = { calls: [{ tool: 'Write', args: { file_path: 'note.md', content: '# Tides' } }] };
  const provider = await startProviderServer(({ step }) => (step === 1 ? write : answer.opened));
  onTestFinished(() => provider.close());

  const config = { providers: { local: { baseUrl: provider.url } }, defaultModel: 'local/model' };
  const cwd = folderWith({ 'delegate.config.json': JSON.stringify(config) });
  cpSync(new URL('../../examples/claude-code', import.meta.url), cwd, { recursive: true });
  const bin = folderWith();
  symlinkSync(MAIN, join(bin, 'delegate'));
  const env = { ...(process.env as Record<string, string>), PATH: `${bin}${delimiter}${process.env.PATH}` };
  onTestFinished(async () => void (await promisify(execFile)(MAIN, ['dev', '--stop'], { cwd, env })));

  const { command, args } = JSON.parse(readFileSync(join(cwd, '.mcp.json'), 'utf8')).mcpServers.delegate;
  const session = () =>
    connectClient(new StdioClientTransport({ command, args, cwd, env, stderr: 'ignore' }));

  const first = await session();
  expect((await first.client.listTools()).tools[0]?.description).toContain('note-taker');
  const { delegation_id } = (await first.call({ target_agent_id: 'note-taker', task: 'On tides.' })).content;
  await first.client.close();
  answer.open('Noted.');

  const [done] = (await (await session()).call({ action: 'wait', delegation_id })).content.delegations;
  expect(done).toMatchObject({ status: 'completed', result: 'Noted.' });
  expect(readFileSync(join(cwd, done.outputs_folder, 'note.md'), 'utf8')).toBe('# Tides');
});
