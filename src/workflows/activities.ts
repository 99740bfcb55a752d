import {
  type ActivityInterfaceFor,
  type ActivityOptions,
  type LocalActivityInterfaceFor,
  proxyActivities,
  proxyLocalActivities,
} from '@temporalio/workflow';
import type { Activities } from '../activities/index.js';
import type { EntryOf } from '../core/stored/journal.js';

/** Activities keep the deadline themselves, so as to return their partial work. Temporal's is a backstop. */
const PAST_DEADLINE_MS = 30_000;

/** For work that is quick and safe to repeat. It rides out a store that is away for a while. */
export function local(summary: string): LocalActivityInterfaceFor<Activities> {
  return proxyLocalActivities<Activities>({
    summary,
    startToCloseTimeout: '1 minute',
    localRetryThreshold: '2 seconds',
    retry: { initialInterval: '250 ms', maximumInterval: '30 seconds', maximumAttempts: 25 },
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  });
}

/**
 * For work that is slow or has effects. The retry policy is for a worker that died, which needs no
 * back-off; an activity that fails by itself names its own delay.
 */
export function remote(
  { agent, deadline }: EntryOf<'resolved'>,
  { maximumAttempts, ...options }: ActivityOptions & { summary: string; maximumAttempts?: number },
): ActivityInterfaceFor<Activities> {
  return proxyActivities<Activities>({
    scheduleToCloseTimeout: Math.max(Date.parse(deadline) - Date.now(), 0) + PAST_DEADLINE_MS,
    heartbeatTimeout: Math.ceil(agent.limits.heartbeat_timeout_seconds * 1000),
    retry: { initialInterval: '250 ms', backoffCoefficient: 1, maximumAttempts },
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    ...options,
  });
}

/** Like `Promise.all`, but a failure waits for the rest, so that no result goes unrecorded. */
export async function allOf(work: Promise<void>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(work)) {
    if (outcome.status === 'rejected') throw outcome.reason;
  }
}
