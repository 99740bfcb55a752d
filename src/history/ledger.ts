import type { Client } from '@temporalio/client';
import { checkFormat } from '../core/stored/format.js';
import { LEDGER_QUERY, type LedgerState } from '../core/stored/quota.js';
import { WORKFLOW_STATUS } from '../temporal/enums.js';
import { rpc, unlessMissing } from '../temporal/rpc.js';
import { type Execution, fetchEvents } from './events.js';
import { decode } from './payloads.js';

/** What a tenant's ledger knows, or knew when an operator ended it. This needs a worker, which answers the query. */
export async function readLedger(client: Client, workflowId: string): Promise<LedgerState | undefined> {
  const request = { namespace: client.options.namespace, execution: { workflowId } };
  const described = await unlessMissing(
    rpc(client, () => client.workflowService.describeWorkflowExecution(request)),
  );
  const info = described?.workflowExecutionInfo;
  if (!info || info.status === WORKFLOW_STATUS.completed) return undefined;

  const execution = { workflowId, runId: info.execution?.runId ?? undefined };
  const unbegun =
    info.status === WORKFLOW_STATUS.running ? undefined : await inputIfUnbegun(client, execution);
  const handle = client.workflow.getHandle(workflowId, execution.runId);
  const state = unbegun ?? (await rpc(client, () => handle.query<LedgerState>(LEDGER_QUERY)));
  checkFormat(state);
  return state;
}

/** Temporal cannot query a run that was ended before its first workflow task. */
async function inputIfUnbegun(client: Client, execution: Execution): Promise<LedgerState | undefined> {
  const events = await fetchEvents(client, execution);
  if (events.some((event) => event.workflowTaskCompletedEventAttributes)) return undefined;
  return decode(
    client,
    execution.workflowId,
    events[0]?.workflowExecutionStartedEventAttributes?.input?.payloads,
  );
}
