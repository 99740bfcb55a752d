import type { WorkflowInterceptors } from '@temporalio/workflow';

/** The SDK's ID for a query that comes in a task of its own. Answering one writes nothing to history. */
const STANDALONE_QUERY_ID = 'legacy_query';

/**
 * Withholds the answer to a query while a local activity is running. Temporal then sends the query again, with the
 * next workflow task or in a task of its own.
 *
 * An answer makes the SDK complete the workflow task at once. If the activity has just finished, its result is
 * recorded in that task but given to the workflow in the next one, after any new signal or cancel. A replay gives
 * the result first, so it can issue other commands and fail with a nondeterminism error.
 */
export function deferQueries(): Required<Pick<WorkflowInterceptors, 'internals'>> {
  const running = new Set<number | null | undefined>();
  return {
    internals: [
      {
        activate(input, next) {
          for (const { resolveActivity } of input.activation.jobs ?? []) {
            if (resolveActivity) running.delete(resolveActivity.seq);
          }
          next(input);
        },
        concludeActivation({ commands }, next) {
          for (const { scheduleLocalActivity } of commands) {
            if (scheduleLocalActivity) running.add(scheduleLocalActivity.seq);
          }
          if (running.size === 0) return next({ commands });
          return next({
            commands: commands.filter(
              ({ respondToQuery }) => !respondToQuery || respondToQuery.queryId === STANDALONE_QUERY_ID,
            ),
          });
        },
      },
    ],
  };
}
