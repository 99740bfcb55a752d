/**
 * Child workflows that do their work after a delegation has closed: the delivery and the archive. Each is started
 * early with the parent close policy REQUEST_CANCEL, and waits for that cancel. Temporal sends it however the
 * parent closes, so this works even after a termination, which runs no more of the parent's code.
 */
import { CancellationScope, startChild, workflowInfo } from '@temporalio/workflow';

export async function startAfterCloseChild<Order>(
  workflow: (order: Order) => Promise<void>,
  options: { workflowId: string; args: [Order]; staticSummary: string },
): Promise<void> {
  await CancellationScope.nonCancellable(() =>
    startChild(workflow, { ...options, cancellationType: 'ABANDON', parentClosePolicy: 'REQUEST_CANCEL' }),
  ).catch((error: unknown) => {
    // After a reset, the first run's child may still be open. It then serves this run too.
    if (!(error instanceof Error && error.name === 'WorkflowExecutionAlreadyStartedError')) throw error;
  });
}

/** In such a child, resolves when the delegation has closed. */
export function parentClosed(): Promise<void> {
  return CancellationScope.current().cancelRequested.catch(() => undefined);
}

/**
 * Whether this run began with an operator's reset. Its children may then have finished with the earlier run, and
 * must be started again. Call this only when the run is about to close: a reset changes the answer, so no history
 * that a reset copies may depend on it.
 */
export function beganWithReset(): boolean {
  const { runId, firstExecutionRunId } = workflowInfo();
  return runId !== firstExecutionRunId;
}
