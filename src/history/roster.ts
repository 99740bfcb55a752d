import type { Client } from '@temporalio/client';
import { checkFormat } from '../core/stored/format.js';
import { rosterId } from '../core/stored/names.js';
import type { Roster } from '../core/stored/roster.js';
import { rpc, unlessMissing } from '../temporal/rpc.js';
import { decode } from './payloads.js';

/** What the workers of a task queue last published; `undefined` when none ever did. */
export async function readRoster(client: Client, taskQueue: string): Promise<Roster | undefined> {
  const workflowId = rosterId(taskQueue);
  const request = { namespace: client.options.namespace, execution: { workflowId }, maximumPageSize: 1 };
  const page = await unlessMissing(
    rpc(client, () => client.workflowService.getWorkflowExecutionHistory(request)),
  );
  const input = page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input;
  const roster = await decode<Roster>(client, workflowId, input?.payloads);
  if (roster) checkFormat(roster);
  return roster;
}
