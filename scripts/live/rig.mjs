import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'durable-delegate';
import { startChild } from '../../bench/support/child.js';
import { startServer } from '../../bench/support/server.js';
import { audit, MAX_TURNS } from './audit.mjs';
import { startRecorder } from './recorder.mjs';

/** Temporal, a worker process and a host, with the recorder between the worker and the model. */
export async function openRig({ model, baseUrl, settings, windowTokens, countTokens }, defer) {
  const folder = mkdtempSync(join(tmpdir(), 'delegate-live-'));
  defer(() => rmSync(folder, { recursive: true, force: true }));
  const recorder = await startRecorder(baseUrl);
  defer(recorder.close);
  const server = await startServer({ uiPort: false });
  defer(server.stop);

  const store = join(folder, 'store');
  const connectOptions = { address: server.address, namespace: 'default', taskQueue: 'live', store };
  const [provider] = model.split('/');
  // The built-in providers find their usual keys by themselves.
  const apiKey = provider === 'local' && process.env.DELEGATE_API_KEY ? '${DELEGATE_API_KEY}' : undefined;
  const config = {
    providers: { [provider]: { baseUrl: recorder.url, apiKey } },
    defaultModel: model,
    store,
    // On a CPU, a model is silent for as long as it reads the prompt.
    limits: { streamSilenceSeconds: 280, timeoutSeconds: 600 },
    agents: [
      {
        name: 'clerk',
        description: 'Reads and writes files.',
        instructions: 'You work on files with your tools. Be brief.',
        tools: ['Read', 'Write'],
        shareIn: { allow: ['*.txt'] },
        maxTurns: MAX_TURNS,
        ...settings,
      },
    ],
  };
  let worker;
  function startWorker() {
    worker = startChild(new URL('worker.mjs', import.meta.url), { config, connectOptions });
    return worker.ready;
  }
  defer(() => worker.kill());
  await startWorker();

  const delegates = await connect(connectOptions);
  defer(() => delegates.close());
  const chat = delegates.scope({ tenantId: 'live', agentId: 'check', chatId: 'live' });
  const runs = [];

  return {
    chat,
    folder,
    recorder,
    runs,
    windowTokens,
    countTokens,
    killWorker: () => worker.kill(),
    startWorker,
    /** Runs one delegation to its end, sharing `files`, and audits it. Runs must not overlap. */
    async run({ files = {}, ...call }) {
      for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
      const before = recorder.exchanges.length;
      const { delegation_id } = await chat.delegate(
        { target_agent_id: 'clerk', share_in: Object.keys(files), ...call },
        { workspace: folder },
      );
      const [delegation] = await chat.wait([delegation_id]);
      const run = {
        task: call.task,
        schema: call.result_schema,
        delegation,
        events: await chat.events(delegation_id),
        exchanges: recorder.exchanges.slice(before),
      };
      runs.push(run);
      audit(run);
      return run;
    },
  };
}
