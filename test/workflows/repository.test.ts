import { chmodSync, rmSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { connect } from '../../src/index.js';
import { defineTool } from '../../src/worker/index.js';
import { filesIn, folderWith } from '../support/folders.js';
import { git } from '../support/git.js';
import { agent, type Script, setUp } from '../support/harness.js';
import { IS_FULL_SIZE } from '../support/sized.js';

const shareIn = { allow: ['**'], gitignore: true };
const remove = defineTool({
  description: 'Deletes a file.',
  capabilities: ['local-write'],
  workspace: true,
  execute: async ({ path }: any, { workspace }) => (await workspace!.delete(path), 'Deleted.'),
});
const CONFIG = {
  shareIn,
  tools: { remove },
  agents: [
    agent('researcher', { tools: ['Write', 'remove'], delegates: ['helper'] }),
    agent('helper', { tools: ['Write'] }),
  ],
};

/** Makes the calls that its task lists. */
const obedient: Script = ({ messages }) => {
  const last = messages.at(-1)!;
  return last.role === 'user' ? { calls: JSON.parse(/\[.*]/.exec(last.text)![0]) } : 'Done.';
};
const write = (file_path: string, content: string) => ({ tool: 'Write', args: { file_path, content } });
const deletion = (path: string) => ({ tool: 'remove', args: { path } });
const task = (...calls: object[]) => JSON.stringify(calls);
const changed = (diff: string) => [...diff.matchAll(/^diff --git a\/(\S+)/gm)].map(([, path]) => path);

it('gives the change of a whole chain, against the newest share of each file, with no worker up', async () => {
  const { run, chat, worker } = await setUp(obedient, CONFIG);
  const files = { a: 'a1\n', b: 'b1\n', c: 'c1\n' };
  const workspace = folderWith(files);
  const first = await run(
    { task: task(write('a', 'a2\n'), write('b', 'b2\n'), deletion('c')), share_in: ['.'] },
    { workspace },
  );
  expect(first.deleted).toEqual(['c']);
  const second = await run({
    task: task(write('a', 'a3\n'), write('d', 'd\n')),
    continues: first.delegation_id,
  });
  writeFileSync(join(workspace, 'b'), 'mine\n');
  const third = await run(
    { task: task(write('b', 'b3\n')), continues: second.delegation_id, share_in: ['b'] },
    { workspace },
  );
  await worker.shutdown();

  const result = { a: 'a3\n', b: 'b3\n', d: 'd\n' };
  const copy = folderWith({ ...files, b: 'mine\n' });
  git(copy, ['apply'], await chat.diff(third.delegation_id));
  expect(filesIn(copy)).toEqual(result);
  await expect(chat.apply(first.delegation_id, workspace)).rejects.toMatchObject({
    code: 'conflict',
    retryable: false,
  });
  expect(await chat.apply(third.delegation_id, workspace)).toEqual({
    written: ['a', 'b', 'd'],
    deleted: ['c'],
  });
  expect(filesIn(workspace)).toEqual(result);
});

it('gives only what is new once a change has been applied and the folder shared again', async () => {
  const { run, chat } = await setUp(obedient, CONFIG);
  const workspace = folderWith({ a: '1', b: '1' });
  const first = await run({ task: task(deletion('a'), write('c', '1')), share_in: ['.'] }, { workspace });
  await chat.apply(first.delegation_id, workspace);
  const second = await run(
    { task: task(write('b', '2')), continues: first.delegation_id, share_in: ['.'] },
    { workspace },
  );
  expect(changed(await chat.diff(second.delegation_id))).toEqual(['b']);
});

it("keeps a child's files out of its parent's change, and gives them as the child's own", async () => {
  const { run, chat } = await setUp(obedient, CONFIG);
  const workspace = folderWith({ a: '1', b: '1' });
  const child = {
    tool: 'delegate',
    args: { target_agent_id: 'helper', task: task(write('b', '2')), share_in: ['b'] },
  };
  const { delegation_id, children, outputs } = await run(
    { task: task(write('a', '2'), child), share_in: ['.'] },
    { workspace },
  );
  expect(outputs.map(({ path }) => path)).toEqual([`.delegations/${children[0]}/b`, 'a']);
  expect(await chat.apply(delegation_id, workspace)).toEqual({ written: ['a'], deleted: [] });
  expect(await chat.apply(children[0]!, workspace)).toEqual({ written: ['b'], deleted: [] });
});

it.runIf(IS_FULL_SIZE)(
  'finishes with a warning when a child leaves more files than one payload can list',
  async () => {
    const flood = defineTool({
      description: 'Writes many files.',
      capabilities: ['local-write'],
      workspace: true,
      async execute(_, { workspace }) {
        for (let index = 0; index < 1250; index++) {
          await workspace!.write(`${'d'.repeat(220)}/${String(index).padStart(220, '0')}`, '');
        }
      },
    });
    const agents = [agent('researcher', { delegates: ['helper'] }), agent('helper', { tools: ['flood'] })];
    const { run, chat } = await setUp(obedient, { tools: { flood }, agents });
    const args = { target_agent_id: 'helper', task: task({ tool: 'flood', args: {} }) };
    const parent = await run({ task: task({ tool: 'delegate', args }) });
    expect(parent).toMatchObject({
      status: 'completed',
      outputs: [],
      warnings: [expect.stringContaining('too many')],
    });
    expect((await chat.get(parent.children[0]!)).outputs).toHaveLength(1250);
  },
);

it('needs no store for the change of a delegation without files, and keeps to the scope', async () => {
  const { run, where, scope } = await setUp();
  const { delegation_id: id } = await run();
  const delegates = await connect(where);
  expect(await delegates.scope(scope).diff(id)).toBe('');
  expect(await delegates.scope(scope).apply(id, folderWith())).toEqual({ written: [], deleted: [] });
  const stranger = delegates.scope({ ...scope, tenantId: 'another' });
  await expect(stranger.diff(id)).rejects.toMatchObject({ code: 'not_found' });
  await expect(stranger.apply(id, folderWith())).rejects.toMatchObject({ code: 'not_found' });
  await delegates.close();
});

it('shares and collects the executable bit, and collects nothing into a .git', async () => {
  const { run, chat } = await setUp(obedient, CONFIG);
  const [workspace, out] = [folderWith({ 'run.sh': '1' }), folderWith()];
  chmodSync(join(workspace, 'run.sh'), 0o755);
  const { delegation_id } = await run(
    { task: task(write('run.sh', '2'), write('plain', ''), write('.git/config', '')), share_in: ['.'] },
    { workspace },
  );
  expect((await chat.collect(delegation_id, out)).map(({ path }) => path)).toEqual(['plain', 'run.sh']);
  expect(readdirSync(out).sort()).toEqual(['plain', 'run.sh']);
  expect(['run.sh', 'plain'].map((name) => statSync(join(out, name)).mode & 0o100)).toEqual([0o100, 0]);
});

it('drops ignored files that a host sent without knowing the ceiling, and warns if rules may be missing', async () => {
  const { start, finished, chat, startWorker } = await setUp(['Done.'], CONFIG, { worker: false });
  const workspace = folderWith({ '.gitignore': '.env', '.env': 'secret', '.git/HEAD': '', 'src/a': '' });
  const [whole, part] = [
    await start({ share_in: ['.'] }, { workspace }),
    await start({ share_in: ['src'] }, { workspace }),
  ];
  await startWorker();
  expect((await finished(whole)).warnings).toEqual([]);
  expect((await chat.record(whole)).seeded_paths).toEqual(['.gitignore', 'src/a']);
  expect(await chat.diff(whole)).toBe('');
  expect((await finished(part)).warnings).toEqual([
    expect.stringContaining('did not apply shareIn.gitignore'),
  ]);
});

it.runIf(IS_FULL_SIZE)(
  'keeps seeded_paths complete for more long paths than a payload holds, with no worker and no store',
  async () => {
    const { run, chat, worker, model, store } = await setUp(['Done.'], { shareIn: { allow: ['**'] } });
    const below = (top: string, count: number) =>
      Array.from(
        { length: count },
        (_, index) => `${top}/${'d'.repeat(250)}/${String(index).padStart(250, '0')}`,
      );
    const many = 9000;
    const paths = [...below('z', many), ...below('a', 1000)];
    const workspace = folderWith(Object.fromEntries(paths.map((path) => [path, ''])));
    const { delegation_id, status } = await run({ share_in: ['z', '.'] }, { workspace });
    expect(status).toBe('completed');
    const briefing = model.requests[0]!.messages.at(-1)!.text;
    expect(briefing).toMatch(new RegExp(`${paths.length} files .*\n- z/ \\(${many}\\)\n- a/ \\(1000\\)$`));

    await worker.shutdown();
    rmSync(store, { recursive: true });
    expect((await chat.record(delegation_id)).seeded_paths.join('\n') === paths.join('\n')).toBe(true);
  },
  180_000,
);
