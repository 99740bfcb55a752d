// Saves what this version stores, with what it reads from that, under test/histories/<version>/.
// Run it once for each release. Saved files are never changed: they are what later versions must open.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import proto from '@temporalio/proto';
import { createTestEnvironment, scriptedModel } from 'durable-delegate/testing';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const folder = join('test/histories', version);
if (existsSync(folder)) throw new Error(`${folder} exists. Raise the version first.`);
mkdirSync(folder, { recursive: true });

const call = (tool, args) => ({ tool, args });
const handOn = (task, more) => call('delegate', { target_agent_id: 'researcher', task, ...more });
const write = call('Write', { file_path: 'notes.md', content: 'Notes' });
const work = [
  { text: 'Reading.', calls: [call('Read', { file_path: 'LICENSE' }), write, call('browse')] },
  {
    calls: [
      call('Grep', { pattern: 'Notes' }),
      call('mail', { to: 'bob' }),
      call('mail', { to: 'eve' }),
      call('shell'),
    ],
  },
];
const HELD = Symbol('never answers');
/** The task names its script. A script that runs out goes on with its last reply. */
const SCRIPTS = {
  answer: ['Done.'],
  work: [...work, 'Done.'],
  held: [...work, HELD],
  retry: ['Three.', '{"count":3}'],
  stuck: [{ calls: [call('stall'), call('browse')] }],
  endless: [{ text: 'More.', calls: [call('browse')] }],
  silent: [''],
  cut: [{ text: 'Half', finish: 'length' }],
  broken: [],
  nest: [{ calls: [write, handOn('middle', { share_in: ['notes.md'] }), handOn(' ')] }, 'Done.'],
  middle: [{ calls: [handOn('work')] }, 'Done.'],
  'nest held': [{ calls: [handOn('held')] }],
};

let held = 0;
function hold() {
  held++;
  return new Promise(() => undefined);
}
const tool = (more) => ({
  description: 'A tool.',
  inputSchema: { type: 'object' },
  execute: () => 'ok',
  ...more,
});
const { delegates, chat, connectOptions, close } = await createTestEnvironment({
  providers: {
    scripted: scriptedModel(({ task, step }) => {
      const script = SCRIPTS[task.split('\n')[0]];
      const reply = script[step - 1] ?? script.at(-1);
      if (reply === undefined) throw new Error('The model is broken.');
      return reply === HELD ? hold() : reply;
    }),
  },
  defaultModel: 'scripted/model-1',
  store: join(folder, 'store'),
  tools: {
    browse: tool({ capabilities: ['arbitrary-egress'], taints: true, idempotent: true }),
    mail: tool({ capabilities: ['mutate-external'] }),
    stall: tool({ capabilities: [], execute: hold }),
  },
  agents: [
    {
      name: 'researcher',
      description: 'Looks things up.',
      instructions: 'Look it up.',
      tools: ['Read', 'Write', 'Grep', 'browse', 'mail', 'stall'],
      delegates: ['researcher'],
      shareIn: { allow: ['LICENSE', '*.md'] },
      maxTurns: 5,
    },
  ],
});
const temporal = new Client({ connection: await Connection.connect({ address: connectOptions.address }) });
const grants = [
  {
    tool: 'mail',
    covered: ['mutate-external'],
    grant_ref: 'bob',
    args_schema: { properties: { to: { const: 'bob' } } },
  },
];

async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 20));
}

async function start(task, more, host) {
  const before = held;
  const options = { workspace: '.', grants, metadata: { thread: 'T-9' }, ...host };
  const { delegation_id } = await chat.delegate({ target_agent_id: 'researcher', task, ...more }, options);
  if (/held|stuck/.test(task)) await until(() => held > before);
  return delegation_id;
}

/** Worker identities, their queues and stack traces tell of the machine, and nothing reads them. */
function anonymous(key, value) {
  if (key === 'identity' || key === 'stackTrace') return undefined;
  return key === 'taskQueue' && value.normalName ? { name: value.normalName } : value;
}

async function saveWorkflow(name, workflow_id, read) {
  const fetched = await temporal.workflow.getHandle(workflow_id).fetchHistory();
  const plain = proto.temporal.api.history.v1.History.toObject(fetched, {
    bytes: String,
    longs: String,
    enums: String,
  });
  const history = JSON.parse(JSON.stringify(plain, anonymous));
  writeFileSync(join(folder, `${name}.json`), `${JSON.stringify({ workflow_id, history, read })}\n`);
}

async function save(name, id) {
  const [delegation, record, events, transcript] = await Promise.all(
    [chat.get, chat.record, chat.events, chat.transcript].map((read) => read(id)),
  );
  // What the client lays over a history from elsewhere is no part of it.
  const { delivery, progress, ...stored } = delegation;
  const { waiting_for, retry, ...counted } = progress;
  await saveWorkflow(name, id, { delegation: { ...stored, progress: counted }, record, events, transcript });
  return delegation;
}

async function saveEnded(name, id) {
  await chat.wait([id]);
  const { children } = await save(name, id);
  for (const [index, child] of children.entries()) await saveEnded(`${name}.child-${index + 1}`, child);
  return id;
}

const schema = { result_schema: { type: 'object', required: ['count'] } };
const first = await saveEnded('completed', await start('work', { context: 'Año', share_in: ['LICENSE'] }));
await saveEnded('continued', await start('answer', { continues: first }));
await saveEnded('structured', await start('retry', schema));
await saveEnded('nested', await start('nest'));
await saveEnded('schema_mismatch', await start('answer', schema));
await saveEnded('max_steps', await start('endless'));
await saveEnded('budget_exceeded', await start('endless', {}, { tokenBudget: 1 }));
await saveEnded('no_answer', await start('silent'));
await saveEnded('truncated', await start('cut'));
await saveEnded('provider_error', await start('broken'));
await saveEnded('timeout', await start('held', { timeout_seconds: 3 }));
await saveEnded('malformed_call', await start(' '));
await saveEnded('unknown_target', await start('answer', { target_agent_id: 'nobody' }));
await saveEnded('invalid_schema', await start('answer', { result_schema: { type: 'strnig' } }));
await saveEnded('share_in_refused', await start('answer', { share_in: ['package.json'] }));

for (const [name, task] of Object.entries({ provider: 'held', tool: 'stuck', child: 'nest held' })) {
  const id = await start(task);
  await chat.steer(id, 'Be brief.');
  await save(`waiting-for-${name}`, id);
  await chat.cancel(id);
  await saveEnded(`cancelled-at-${name}`, id);
}

const delivered = await start('held', {}, { notify: 'host' });
await saveWorkflow('delivery-armed', `${delivered}:delivery`);
await temporal.workflow.getHandle(delivered).terminate();
await saveEnded('terminated', delivered);
await delegates.onResult('host', () => undefined);
await until(async () => (await chat.get(delivered)).delivery === 'delivered');
await saveWorkflow('delivery-done', `${delivered}:delivery`);
await saveWorkflow('roster', `delegate-roster:${connectOptions.taskQueue}`);

await temporal.connection.close();
await close();
console.log(`Saved ${folder}.`);
