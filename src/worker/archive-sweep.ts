/** A delegation that is terminated before any worker has touched it runs no code, so nothing else archives it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { messageOf } from '../core/errors.js';
import type { ArchiveOrder } from '../core/stored/archived.js';
import { ARCHIVE_WORKFLOW, archiveId, DELEGATION_WORKFLOW } from '../core/stored/names.js';
import { listWorkflows } from '../history/list-workflows.js';
import { rpc } from '../temporal/rpc.js';
import { log } from './runtime.js';

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 5 * 60_000;
/** Each sweep overlaps the last one by this much, because the index lags and clocks differ. */
const OVERLAP_MS = 10 * 60_000;

/** Sweeps at once and then ever more rarely, until `signal` fires. */
export async function keepSweeping(client: Client, taskQueue: string, signal: AbortSignal): Promise<void> {
  let since = 0;
  for (let pauseMs = FIRST_PAUSE_MS; !signal.aborted; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const began = Date.now();
    await sweep(client, taskQueue, new Date(since), signal).then(
      () => (since = began - OVERLAP_MS),
      (error: unknown) => {
        if (!signal.aborted) {
          log('WARN', `Terminated delegations could not be looked up for the archive: ${messageOf(error)}`);
        }
      },
    );
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}

async function sweep(client: Client, taskQueue: string, since: Date, signal: AbortSignal): Promise<void> {
  const filters = [
    `WorkflowType = '${DELEGATION_WORKFLOW}'`,
    `ExecutionStatus IN ('Terminated', 'TimedOut')`,
    `CloseTime >= '${since.toISOString()}'`,
  ];
  for await (const page of listWorkflows(client, filters)) {
    for (const { execution } of page.filter((info) => info.taskQueue === taskQueue)) {
      signal.throwIfAborted();
      await startArchive(client, taskQueue, execution?.workflowId ?? '');
    }
  }
}

/** One that has or had an archive workflow keeps it. */
async function startArchive(client: Client, taskQueue: string, delegation_id: string): Promise<void> {
  const order: ArchiveOrder = { format: 2, delegation_id, ended: true };
  await rpc(client, () =>
    client.workflow
      .start(ARCHIVE_WORKFLOW, {
        workflowId: archiveId(delegation_id),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        taskQueue,
        args: [order],
        staticSummary: 'Writes the journal to the archive',
      })
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      }),
  );
}
