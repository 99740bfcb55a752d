/** Checks the Temporal server, and changes nothing there. */
import type { Client } from '@temporalio/client';
import proto from '@temporalio/proto';
import { describe } from '../../client/located.js';
import { rosterId } from '../../core/stored/names.js';
import { quote } from '../../core/text/text.js';
import { readRoster } from '../../history/roster.js';
import { searchAttributeProblems } from '../../server/search-attributes.js';
import { WORKFLOW_STATUS } from '../../temporal/enums.js';
import { rpc } from '../../temporal/rpc.js';
import type { LoadedConfig } from '../../worker/config/load-config.js';
import { retentionWarnings } from '../../worker/prepare-namespace.js';
import { plural } from '../output/layout.js';
import { ifAny, ok, problem, type Verdict } from './check.js';

const WORKFLOW_TASKS = proto.temporal.api.enums.v1.TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW;
const START_ONE =
  'Start one with `delegate worker`, or name the workers’ queue with --task-queue or DELEGATE_TASK_QUEUE.';

export async function checkServer(client: Client, address: string): Promise<Verdict> {
  const { namespace } = client.options;
  await rpc(client, () => client.workflowService.describeNamespace({ namespace }));
  return ok(`Temporal at ${address} has the namespace "${namespace}".`);
}

export async function checkAttributes({ connection, options }: Client): Promise<Verdict> {
  const problems = await searchAttributeProblems(connection, options.namespace);
  return ifAny('problem', problems) ?? ok('The search attributes are registered.');
}

export async function checkRetention(client: Client): Promise<Verdict> {
  return (
    ifAny('warning', await retentionWarnings(client)) ??
    ok('Finished delegations are kept for a week or more.')
  );
}

export async function checkWorkers(client: Client, name: string): Promise<Verdict> {
  const request = { namespace: client.options.namespace, taskQueue: { name }, taskQueueType: WORKFLOW_TASKS };
  const { pollers } = await rpc(client, () => client.workflowService.describeTaskQueue(request));
  if (pollers.length === 0) return problem(`No worker polls the task queue ${quote(name)}. ${START_ONE}`);

  const lately = `${plural(pollers.length, 'worker')} polled the task queue ${quote(name)} in the last few minutes`;
  if (await isUnanswered(client, name)) return problem(`${lately}, but none answers now. ${START_ONE}`);
  return ok(`${lately}: ${pollers.map(({ identity }) => identity).join(', ')}.`);
}

/** Temporal lists a dead worker for minutes. Only a live one can answer a query on the roster's workflow. */
async function isUnanswered(client: Client, taskQueue: string): Promise<boolean> {
  const execution = { workflowId: rosterId(taskQueue) };
  const roster = await describe(client, execution.workflowId);
  if (roster?.workflowExecutionInfo?.status !== WORKFLOW_STATUS.running) return false;
  const request = { namespace: client.options.namespace, execution, query: { queryType: '__stack_trace' } };
  return rpc(client, () => client.workflowService.queryWorkflow(request)).then(
    () => false,
    () => true,
  );
}

export async function checkRoster(
  client: Client,
  taskQueue: string,
  config: LoadedConfig | undefined,
): Promise<Verdict> {
  const roster = await readRoster(client, taskQueue);
  if (!roster) {
    return problem(`No worker has published its agents on the task queue ${quote(taskQueue)}. ${START_ONE}`);
  }
  const published = roster.agents.map(({ name }) => name);
  if (published.length === 0) return problem('The workers offer no agent. Define one, and restart them.');
  const unpublished = (config?.agents ?? [])
    .filter(({ name }) => !published.includes(name))
    .map(
      ({ name }) =>
        `The workers do not offer ${quote(name)}, which is defined here. Restart them on this configuration.`,
    );
  return ifAny('warning', unpublished) ?? ok(`The workers offer: ${published.join(', ')}.`);
}
