// A host that is itself a Temporal workflow. Each argument is a question to research.
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import { loadClientConnectConfig } from '@temporalio/envconfig';
import { NativeConnection, Worker } from '@temporalio/worker';
import { connect } from 'durable-delegate';
import { createActivities } from './activities.mjs';

const { connectionOptions, namespace } = loadClientConnectConfig();
const connection = await NativeConnection.connect(connectionOptions);
const client = new Client({ connection, namespace });
const delegates = await connect();

// The host's own task queue. Delegations run on theirs.
const taskQueue = 'briefings';
const worker = await Worker.create({
  connection,
  namespace,
  taskQueue,
  workflowsPath: fileURLToPath(new URL('workflows.mjs', import.meta.url)),
  activities: createActivities(delegates),
});

const answers = await worker.runUntil(
  client.workflow.execute('briefing', { taskQueue, workflowId: randomUUID(), args: [process.argv.slice(2)] }),
);
console.log(answers.join('\n'));

await delegates.close();
await connection.close();
