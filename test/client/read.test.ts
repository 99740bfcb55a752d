import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { first } from '../../src/core/stored/journal.js';
import { canonicalJson } from '../../src/core/text/json.js';
import { readJournal } from '../../src/history/read.js';
import { delegateEventSchema, delegateRecordSchema, delegationSchema } from '../../src/index.js';
import { folderWith } from '../support/folders.js';
import { agent, forever, setUp } from '../support/harness.js';
import { MAIL_GRANT, TOOLS } from '../support/tools.js';

const usage = {
  input_tokens: 100,
  output_tokens: 20,
  cache_read_tokens: 30,
  cache_write_tokens: 5,
  reasoning_tokens: 7,
};
const times = (n: number) =>
  Object.fromEntries(Object.entries(usage).map(([key, value]) => [key, value * n]));
const CONFIG = {
  tools: TOOLS,
  agents: [agent('researcher', { tools: ['Read', 'Write', 'browse', 'mail'], shareIn: { allow: ['**'] } })],
};
const STEPS = [
  {
    calls: [{ tool: 'browse' }, { tool: 'Write', args: { file_path: 'notes.md', content: 'Notes' } }],
    usage,
  },
  {
    text: 'Mailing.',
    calls: [
      { tool: 'mail', args: { to: 'bob' } },
      { tool: 'mail', args: { to: 'eve' } },
    ],
    usage,
  },
];
const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

describe('reading a delegation', () => {
  it('fills each of the record’s thirteen fields', async () => {
    const { chat, run, model } = await setUp([...STEPS, { text: 'Sent.', usage }], CONFIG);
    const workspace = folderWith({ 'b.md': 'B', 'docs/a.md': 'A' });
    const call = {
      target_agent_id: ' @Researcher',
      task: ' Mail "Bob".\n',
      context: 'Año',
      share_in: ['docs', 'b.md'],
    };
    const delegation = await run(call, { toolCallId: 'call_7', workspace, grants: [MAIL_GRANT] });

    const { args_schema } = MAIL_GRANT;
    const coverage = `{"args_schema":${canonicalJson(args_schema)},"covered":["approval","mutate-external"],"tool":"mail"}`;
    expect(delegateRecordSchema.strict().parse(await chat.record(delegation.delegation_id))).toEqual({
      sub_agent_id: 'call_7',
      target_agent_id: ' @Researcher',
      task: ' Mail "Bob".\n',
      context: 'Año',
      resolved_provider: 'scripted',
      resolved_model: 'model-1',
      usage: times(3),
      succeeded: true,
      error: '',
      first_party: false,
      grant_replays: [
        {
          tool: 'mail',
          grant_ref: 'bob-only',
          covered_capabilities: ['approval', 'mutate-external'],
          coverage_hash: sha256(coverage),
        },
      ],
      unattended_denials: [
        {
          tool: 'mail',
          args_json: '{"to":"eve"}',
          reason: expect.stringContaining('No grant covers this call'),
          missing_capabilities: ['mutate-external', 'approval'],
        },
      ],
      seeded_paths: ['docs/a.md', 'b.md'],
    });
    expect(delegationSchema.strict().parse(delegation)).toMatchObject({
      target_agent_id: 'researcher',
      status: 'completed',
      result: 'Sent.',
      usage_by_model: { 'scripted/model-1': times(3) },
      progress: { steps: 3, tool_calls: 4, tool_errors: 0, denials: 1, waiting_for: null },
      outputs: [{ path: 'notes.md', size_bytes: 5, sha256: sha256('Notes') }],
    });
    const [{ system, task }] = model.requests;
    expect(system).toContain('You are the researcher.');
    for (const part of [call.task, call.context, 'docs/a.md']) expect(task).toContain(part);
  });

  it('gives events that join with the host’s tool call, and hash the exact request', async () => {
    const { chat, run, temporal } = await setUp(
      [
        { calls: [{ tool: 'browse' }], usage },
        { text: 'Done.', usage },
      ],
      CONFIG,
    );
    const [{ delegation_id: id }, twin] = [
      await run({}, { toolCallId: 'call_7' }),
      await run({ task: 'Another.' }),
    ];

    const events = await chat.events(id);
    for (const event of events) {
      expect(delegateEventSchema.parse(event)).toMatchObject({ delegation_id: id, sub_agent_id: 'call_7' });
    }
    expect(events).toMatchObject([
      {
        type: 'subagent_spawn',
        task: 'Look it up.',
        agent: { instructions_hash: sha256('You are the researcher.'), limits: { max_turns: 30 } },
      },
      {
        type: 'subagent_model_call',
        step: 1,
        provider: 'scripted',
        attempts: 1,
        usage,
        finish_reason: 'tool_calls',
      },
      { type: 'subagent_tool_call', tool: 'browse', decision: 'allowed', outcome: 'ok' },
      {
        type: 'subagent_model_call',
        step: 2,
        model: 'model-1',
        clock: expect.any(String),
        finish_reason: 'stop',
      },
      { type: 'subagent_result', status: 'completed', usage: times(2) },
    ]);
    expect(events.map(({ at }) => at)).toEqual(events.map(({ at }) => at).sort());
    const hashes = [events[1], events[3], (await chat.events(twin.delegation_id))[1]].map(
      (it) => it.request_hash,
    );
    expect(new Set(hashes).size).toBe(3);

    const journal = await readJournal(temporal, { workflowId: id });
    const tools = first(journal, 'resolved')!.agent.tools.map(({ name, description, input_schema }) => ({
      name,
      description,
      input_schema,
    }));
    const request = { provider: 'scripted', model: 'model-1', tools, tool_choice: 'auto', settings: {} };
    const transcript = await chat.transcript(id);
    expect(hashes.slice(0, 2)).toEqual(
      [2, 4].map((length) => sha256(canonicalJson({ ...request, messages: transcript.slice(0, length) }))),
    );
  });

  it.each([
    ['completed', () => 'Done.'],
    ['failed', () => ''],
    ['cancelled', forever],
  ])('gives a query and a read the same answers when %s', async (status, third) => {
    const { chat, start, finished, model, temporal } = await setUp(
      ({ step }) => STEPS[step - 1] ?? third(),
      CONFIG,
    );
    const id = await start({}, { grants: [MAIL_GRANT] });
    await expect.poll(() => model.requests.length).toBe(3);
    if (status === 'cancelled') await chat.cancel(id);

    const delegation = await finished(id);
    const handle = temporal.workflow.getHandle(id);
    expect(delegation.status).toBe(status);
    expect(await chat.get(id)).toEqual(delegation);
    expect(await handle.query('get')).toEqual(delegation);
    expect(await handle.query('record')).toEqual(await chat.record(id));
    expect((await handle.describe()).status.name).toBe(status.toUpperCase());
    if (status === 'failed') {
      await expect(handle.result()).rejects.toMatchObject({ cause: { type: 'no_answer' } });
    }
  });

  it('reads a running delegation alike with and without a worker, and a terminated one whole', async () => {
    const { chat, start, model, worker, temporal } = await setUp(
      ({ step }) => STEPS[step - 1] ?? forever(),
      CONFIG,
    );
    const id = await start({}, { grants: [MAIL_GRANT] });
    await expect.poll(() => model.requests.length).toBe(3);
    const handle = temporal.workflow.getHandle(id);
    const [queried, record] = [await handle.query<any>('get'), await handle.query<any>('record')];
    expect(queried).toMatchObject({ status: 'running', progress: { steps: 2, waiting_for: 'provider' } });
    expect(await chat.get(id)).toEqual(queried);

    await worker.shutdown();
    const retry = { attempt: 2, cause: expect.stringContaining('worker stopped') };
    expect(await chat.get(id)).toEqual({
      ...queried,
      progress: { ...queried.progress, waiting_for: 'worker', retry },
    });
    expect(await chat.record(id)).toEqual(record);

    await handle.terminate();
    expect(await chat.get(id)).toMatchObject({
      status: 'failed',
      error_code: 'terminated',
      result: 'Mailing.',
      first_party: false,
      usage: times(2),
      outputs: [{ path: 'notes.md' }],
    });
    expect(await chat.record(id)).toEqual({ ...record, error: expect.stringContaining('terminated') });
    expect(record.unattended_denials).toHaveLength(1);
    expect((await chat.events(id)).at(-1)).toMatchObject({
      type: 'subagent_result',
      error_code: 'terminated',
    });
  });

  it('counts a tainting call that was still running at the termination', async () => {
    let begun = false;
    const tools = { browse: { ...TOOLS.browse, execute: () => ((begun = true), forever()) } };
    const agents = [agent('researcher', { tools: ['browse'] })];
    const { chat, start, temporal } = await setUp([{ calls: [{ tool: 'browse' }] }], { tools, agents });
    const id = await start();
    await expect.poll(() => begun).toBe(true);
    expect((await chat.get(id)).progress.waiting_for).toBe('tool');

    await temporal.workflow.getHandle(id).terminate();
    expect((await chat.record(id)).first_party).toBe(false);
    expect((await chat.events(id)).at(-2)).toMatchObject({ tool: 'browse', outcome: 'unknown' });
  });

  it('starts and reads with no worker, and runs once one is up', async () => {
    const { chat, start, startWorker, finished } = await setUp(['Done.'], {}, { worker: false });
    const id = await start();
    expect(await chat.get(id)).toMatchObject({ status: 'queued', progress: { waiting_for: 'worker' } });
    expect(await chat.record(id)).toMatchObject({
      sub_agent_id: id,
      context: '',
      succeeded: false,
      first_party: true,
    });
    expect(await chat.events(id)).toMatchObject([{ type: 'subagent_spawn', agent: null }]);

    const worker = await startWorker();
    const delegation = await finished(id);
    await worker.shutdown();
    expect(delegation.result).toBe('Done.');
    expect(await chat.get(id)).toEqual(delegation);
  });

  it('reads an outcome too large for one payload from history', async () => {
    const answer = JSON.stringify({ text: 'x'.repeat(700_000) });
    const { chat, run } = await setUp([answer]);
    const delegation = await run({ task: 't'.repeat(500_000), result_schema: { type: 'object' } });
    expect(delegation).toMatchObject({ status: 'completed', result: answer, structured: JSON.parse(answer) });
    expect((await chat.record(delegation.delegation_id)).task).toHaveLength(500_000);
  });
});
