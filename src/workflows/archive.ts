import {
  CancellationScope,
  patched,
  proxyActivities,
  sleep,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { ArchiveOrder } from '../core/stored/archived.js';
import { checkFormat } from '../core/stored/format.js';
import { archiveId } from '../core/stored/names.js';

export interface ArchiveActivities {
  /** Returns whether what it wrote is final. */
  writeArchive(delegationId: string): Promise<boolean>;
}

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 3_600_000;

/**
 * Starts a run's archive workflow. As with delivery, the server asks that child to cancel when the delegation
 * closes, in whatever way. Only a worker knows the configuration, so the cue to start it is a mark on an entry.
 */
export class Archiver {
  private armed: Promise<void> | undefined;

  async arm(): Promise<void> {
    // If release 0.1 has already acted on the entry there is no patch marker, and a later entry is the cue.
    if (!this.armed && patched('archive')) this.armed = startArchive();
    await this.armed;
  }

  /** A run that began with a reset inherits an archive workflow that may be over. See `needsNewDelivery`. */
  async armAfterReset(): Promise<void> {
    const { runId, firstExecutionRunId } = workflowInfo();
    if (this.armed && runId !== firstExecutionRunId) await startArchive();
  }
}

async function startArchive(): Promise<void> {
  const { workflowId } = workflowInfo();
  await CancellationScope.nonCancellable(() =>
    startChild(archive, {
      workflowId: archiveId(workflowId),
      args: [{ format: 2, delegation_id: workflowId }],
      staticSummary: 'Writes the journal to the archive',
      cancellationType: 'ABANDON',
      parentClosePolicy: 'REQUEST_CANCEL',
    }),
  ).catch((error: unknown) => {
    // After a reset, the first run's may still be there, and will serve this run too.
    if (!(error instanceof Error && error.name === 'WorkflowExecutionAlreadyStartedError')) throw error;
  });
}

/** Writes a delegation to the archive when it has ended, and again until nothing about it can change any more. */
export async function archive(order: ArchiveOrder): Promise<void> {
  checkFormat(order);
  if (!order.ended) await CancellationScope.current().cancelRequested.catch(() => undefined);
  // There is no limit on attempts, so a store that is away or set up wrong is waited for.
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
