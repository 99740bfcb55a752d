// A server, a worker and a host, with the functions that start runs and save them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import proto from '@temporalio/proto';
import { createTestEnvironment } from 'durable-delegate/testing';
import { until } from '../../bench/support/flow.js';
import { held } from './config.mjs';

const GRANTS = [
  {
    tool: 'mail',
    covered: ['mutate-external', 'approval'],
    grant_ref: 'bob',
    args_schema: { properties: { to: { const: 'bob' } } },
  },
];

/** Worker identities, their queues and stack traces describe the machine, and nothing reads them. */
function anonymous(key, value) {
  if (key === 'identity' || key === 'stackTrace') return undefined;
  return key === 'taskQueue' && value.normalName ? { name: value.normalName } : value;
}

export async function openRig(folder, config, defer) {
  const { delegates, chat, connectOptions, close } = await createTestEnvironment(config);
  defer(close);
  const temporal = new Client({ connection: await Connection.connect({ address: connectOptions.address }) });
  defer(() => temporal.connection.close());

  async function start(task, more, host) {
    const before = held;
    const options = { workspace: '.', grants: GRANTS, metadata: { thread: 'T-9' }, ...host };
    const { delegation_id } = await chat.delegate({ target_agent_id: 'researcher', task, ...more }, options);
    if (/held|stuck/.test(task)) await until('the call that never ends', () => held > before);
    return delegation_id;
  }

  const getWhen = (id, holds) =>
    until(`a state of ${id}`, () => chat.get(id).then((delegation) => holds(delegation) && delegation));

  async function saveWorkflow(name, workflow_id, reads) {
    const fetched = await temporal.workflow.getHandle(workflow_id).fetchHistory();
    const options = { bytes: String, longs: String, enums: String };
    const plain = proto.temporal.api.history.v1.History.toObject(fetched, options);
    const history = JSON.parse(JSON.stringify(plain, anonymous));
    writeFileSync(join(folder, `${name}.json`), `${JSON.stringify({ workflow_id, history, ...reads })}\n`);
  }

  async function save(name, id) {
    const [delegation, record, events, transcript] = await Promise.all(
      [chat.get, chat.record, chat.events, chat.transcript].map((read) => read(id)),
    );
    // The client adds these fields from outside the history.
    const { delivery, progress, ...stored } = delegation;
    const { waiting_for, retry, ...counted } = progress;
    const read = { delegation: { ...stored, progress: counted }, record, events, transcript };
    const cursors = [];
    if (delegation.completed_at) for await (const { cursor } of chat.watch(id)) cursors.push(cursor);
    await saveWorkflow(name, id, { read, ...(delegation.completed_at && { cursors }) });
    return delegation;
  }

  /** Saves the whole tree. It throws unless the run ended as `ending`, which is a status or an error code. */
  async function saveEnded(name, id, ending = 'completed') {
    await getWhen(id, ({ completed_at }) => completed_at);
    const { children, status, error_code, error } = await save(name, id);
    if (ending && ending !== (error_code ?? status)) {
      throw new Error(`The run "${name}" should end as ${ending}, but is ${error_code ?? status}. ${error}`);
    }
    for (const [index, child] of children.entries()) {
      await saveEnded(`${name}.child-${index + 1}`, child, null);
    }
    return id;
  }

  return { delegates, chat, connectOptions, temporal, start, getWhen, saveWorkflow, save, saveEnded };
}
