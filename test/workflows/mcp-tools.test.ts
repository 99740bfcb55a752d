import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { folderWith } from '../support/folders.js';
import { agent, setUp } from '../support/harness.js';
import { isAlive } from '../support/processes.js';

const FILESYSTEM = createRequire(import.meta.url).resolve(
  '@modelcontextprotocol/server-filesystem/dist/index.js',
);

it('uses a real MCP server’s classified tool, is denied another, and gets over the server’s death', async () => {
  const cwd = folderWith({
    'note.txt': 'Hello.',
    'pid.cjs': `require('fs').writeFileSync('pid', String(process.pid));`,
  });
  const pid = () => Number(readFileSync(join(cwd, 'pid'), 'utf8'));
  const read = { tool: 'mcp__files__read_text_file', args: { path: join(cwd, 'note.txt') } };
  const write = { tool: 'mcp__files__write_file', args: { ...read.args, content: 'Overwritten.' } };
  let killed = 0;
  const { run, chat, model } = await setUp(
    async ({ step, toolResults }) => {
      if (step === 1) return { calls: [read, write] };
      if (step > 2) return toolResults[0].isError ? { calls: [read] } : toolResults[0].text;
      process.kill((killed = pid()), 'SIGKILL');
      await expect.poll(() => isAlive(killed)).toBe(false);
      return { calls: [read] };
    },
    {
      agents: [agent('researcher', { tools: ['mcp__files'] })],
      mcpServers: {
        files: {
          command: process.execPath,
          args: ['--require', './pid.cjs', FILESYSTEM, cwd],
          cwd,
          tools: { read_text_file: { capabilities: ['fixed-connector-read'] } },
        },
      },
    },
  );

  const delegation = await run();
  expect(delegation).toMatchObject({ status: 'completed', result: 'Hello.', first_party: true });
  expect(model.requests[1].toolResults[0].text).toBe('Hello.');
  expect(pid()).not.toBe(killed);
  expect((await chat.record(delegation.delegation_id)).unattended_denials).toMatchObject([
    { tool: write.tool },
  ]);
});
