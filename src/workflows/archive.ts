import { CancellationScope, patched, proxyActivities, sleep, workflowInfo } from '@temporalio/workflow';
import type { ArchiveOrder } from '../core/stored/archived.js';
import { checkFormat } from '../core/stored/format.js';
import { archiveId } from '../core/stored/names.js';
import { beganWithReset, parentClosed, startAfterCloseChild } from './after-close.js';

export interface ArchiveActivities {
  /** Returns whether what it wrote is final. */
  writeArchive(delegationId: string): Promise<boolean>;
}

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 3_600_000;

/**
 * Starts a run's archive workflow. Workflow code cannot read the configuration, so it does this when an activity
 * first returns an entry with `archive: true`.
 */
export class Archiver {
  private started: Promise<void> | undefined;

  /** `isLocal` says that the entry came from a local activity. See `Run.recordLocal`. */
  async start({ isLocal }: { isLocal: boolean }): Promise<void> {
    // If a 0.1 worker handled this entry, history has no patch marker, and a later entry starts the workflow.
    if (!this.started && (isLocal || patched('archive'))) this.started = startArchive();
    await this.started;
  }

  async restartAfterReset(): Promise<void> {
    if (this.started && beganWithReset()) await startArchive();
  }
}

function startArchive(): Promise<void> {
  const { workflowId } = workflowInfo();
  return startAfterCloseChild(archive, {
    workflowId: archiveId(workflowId),
    args: [{ format: 2, delegation_id: workflowId }],
    staticSummary: 'Writes the journal to the archive',
  });
}

/** Writes a delegation to the archive when it has ended, and again until nothing about it can change any more. */
export async function archive(order: ArchiveOrder): Promise<void> {
  checkFormat(order);
  if (!order.ended) await parentClosed();
  // Attempts are unlimited, so the write succeeds once an unavailable or misconfigured store is fixed.
  const worker = proxyActivities<ArchiveActivities>({
    summary: 'write the archive',
    startToCloseTimeout: '10 minutes',
    heartbeatTimeout: '20 seconds',
    retry: { initialInterval: '250 ms', maximumInterval: '1 minute' },
  });
  await CancellationScope.nonCancellable(async () => {
    let pauseMs = FIRST_PAUSE_MS;
    while (!(await worker.writeArchive(order.delegation_id))) {
      await sleep(pauseMs);
      pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
    }
  });
}
