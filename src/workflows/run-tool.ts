import { patched, sleep } from '@temporalio/workflow';
import type { ExternalCall } from '../activities/run-tool.js';
import { attemptsAllowed } from '../core/limits/limits.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import { FIRST_FORMAT } from '../core/stored/format.js';
import type { Entry } from '../core/stored/journal.js';
import { HANDED_ON } from '../core/stored/names.js';
import { callsLabel } from '../core/text/ui-labels.js';
import { causeOf, remote } from './activities.js';
import type { Dispatch } from './dispatch.js';
import { listRest } from './list-rest.js';
import { noteFailure } from './missing-results.js';
import type { Run } from './run.js';

/** How the SDK fails an activity whose name the worker does not have. */
const NO_SUCH_ACTIVITY = 'NotFoundError';

/** Runs one call as an activity of its own, and returns when the journal has its result. */
export async function runTool(run: Run, call: Dispatch, bound: ResultBound): Promise<void> {
  let result: Entry[];
  try {
    result = await run.record(schedule(run, call, toArgument(run, call, bound)));
  } catch (error) {
    return noteFailure(run, [call], error, 'unknown');
  }
  await listRest(run, 'listChanges', result);
}

/**
 * At first, Temporal's `maximumAttempts` limits the attempts. But a worker may hand the call on without starting
 * it, and that must not count as an attempt. The call is then scheduled again with no such limit, and the activity
 * itself counts the attempts that started.
 */
async function schedule(run: Run, call: Dispatch, argument: ExternalCall): Promise<Entry[]> {
  const { journal, resolved, deadline } = run;
  const summary = callsLabel([call]);
  // A worker of any release can run a tool that does not touch the workspace.
  const format = argument.workspace ? run.format : FIRST_FORMAT;
  const retry = {
    maximumAttempts: attemptsAllowed(call.spec),
    nonRetryableErrorTypes: [HANDED_ON, NO_SUCH_ACTIVITY],
  };
  for (;;) {
    try {
      return await remote({ journal, resolved, deadline, format }, 'runTool', { summary, retry })(argument);
    } catch (error) {
      const cause = causeOf(error);
      if (cause?.type === HANDED_ON && patched('hand-on')) {
        const attempts_begun = Number(cause.details?.[0]);
        return remote({ journal, resolved, deadline, format: 2 }, 'runTool', { summary })({
          ...argument,
          attempts_begun,
        });
      }
      if (cause?.type !== NO_SUCH_ACTIVITY || format === FIRST_FORMAT) throw error;
      await sleep('1 second');
    }
  }
}

function toArgument(
  run: Run,
  { index, tool, args, grant, spec }: Dispatch,
  bound: ResultBound,
): ExternalCall {
  const { capabilities, taints, requires_approval, idempotent } = spec;
  const { scope, metadata } = run.journal.request;
  const { max_files, max_bytes } = run.resolved.agent.limits;
  return {
    step: run.step,
    index,
    tool,
    args,
    grant,
    bound,
    classification: { capabilities, taints, requires_approval, idempotent },
    scope,
    metadata,
    deadline: run.deadline,
    owner: run.owner,
    ...(spec.url_argument !== undefined && { downloads: true }),
    ...(spec.kind === 'workspace' && {
      workspace: { ref: run.workspace, max_files, max_bytes, agent: run.resolved.agent.name },
    }),
  };
}
