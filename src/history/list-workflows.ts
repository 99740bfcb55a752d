import type { Client } from '@temporalio/client';
import type { temporal } from '@temporalio/proto';
import { rpc } from '../temporal/rpc.js';

export type WorkflowInfo = temporal.api.workflow.v1.IWorkflowExecutionInfo;

const PAGE_ROWS = 500;

/** Pages of the runs, of any type, that the index has under all of the filters. No payload is decoded. */
export async function* listWorkflows(client: Client, filters: string[]): AsyncGenerator<WorkflowInfo[]> {
  const query = filters.join(' AND ');
  let nextPageToken: Uint8Array | undefined;
  do {
    const request = { namespace: client.options.namespace, query, pageSize: PAGE_ROWS, nextPageToken };
    const page = await rpc(client, () => client.workflowService.listWorkflowExecutions(request));
    nextPageToken = page.nextPageToken;
    yield page.executions;
  } while (nextPageToken.length > 0);
}
