import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { start as startCommand } from '../cli/command.js';
import { folderWith } from '../support/folders.js';
import { agent, latch, setUp } from '../support/harness.js';
import { startProviderServer } from '../support/provider-server.js';

it('keeps its workspace when each step runs in another process, in a folder of its own', async () => {
  const file_path = 'notes.md';
  const edit = (old_string: string, new_string: string) => ({
    tool: 'Edit',
    args: { file_path, old_string, new_string },
  });
  const replies = [latch<any>(), latch<any>(), latch<any>()];
  const server = await startProviderServer(({ step }) => replies[step - 1].opened);
  onTestFinished(() => server.close());
  const { chat, start, finished, where, store } = await setUp([], {}, { worker: false });
  const config = JSON.stringify({
    providers: { local: { baseUrl: server.url } },
    defaultModel: 'local/qwen3',
    agents: [agent('researcher', { shareIn: { allow: ['*.md'] } })],
    store,
  });
  const id = await start(
    { share_in: [file_path] },
    { workspace: folderWith({ [file_path]: 'one two three' }) },
  );

  const script = [{ calls: [edit('one', '1'), edit('two', '2')] }, { calls: [edit('three', '3')] }, 'Done.'];
  for (const [index, reply] of script.entries()) {
    const worker = startCommand(['worker', '--address', where.address, '--task-queue', where.taskQueue], {
      cwd: folderWith({ 'delegate.config.json': config }),
      env: { DELEGATE_LOG_LEVEL: 'info' },
    });
    onTestFinished(() => void worker.child.kill('SIGKILL'));
    await expect.poll(() => server.requests.length).toBe(index + 1);
    if (reply !== 'Done.') {
      worker.child.kill('SIGTERM');
      await expect.poll(() => worker.output.stderr).toMatch(/Shutting down/);
    }
    replies[index].open(reply);
    if (reply !== 'Done.') expect((await worker.ended).code).toBe(0);
  }

  expect(await finished(id)).toMatchObject({ status: 'completed', progress: { steps: 3, tool_errors: 0 } });
  const out = folderWith();
  await chat.collect(id, out);
  expect(readFileSync(join(out, file_path), 'utf8')).toBe('1 2 3');
  expect(server.requests).toHaveLength(3);
});
