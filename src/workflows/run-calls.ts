import { CancellationScope, isCancellation } from '@temporalio/workflow';
import type { ToolSpec } from '../core/agent.js';
import { workspaceOf } from '../core/fold/state.js';
import { MIB, REPLY_RESULTS_BYTES } from '../core/limits/limits.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import type { Decision, Entry, EntryOf, Fact } from '../core/stored/journal.js';
import { callsLabel } from '../core/text/ui-labels.js';
import { allOf, local, remote } from './activities.js';
import { runChildren } from './children.js';
import { type Dispatch, dispatches } from './dispatch.js';
import type { Run } from './run.js';
import type { TreeBudget } from './tree-budget.js';

/** A tool that keeps killing its worker must not be tried for ever, even an idempotent one. */
const IDEMPOTENT_ATTEMPTS = 8;
/** A local activity holds up queries and cancels, so only light work on a small workspace is one. */
const LOCAL_WORKSPACE_BYTES = 4 * MIB;

const NO_RESULT = {
  not_run: 'Not run: the delegation was cancelled first.',
  aborted: 'The delegation was cancelled before this call had a result.',
  unknown:
    'This call was interrupted, so its outcome is unknown: it may or may not have taken effect. Check before you repeat it.',
};

/** Runs a reply's calls side by side, and returns when each has a result in the journal, even if cancelled. */
export async function runCalls(
  run: Run,
  budget: TreeBudget,
  reply: EntryOf<'replied'>,
  decisions: Decision[],
): Promise<void> {
  const calls = dispatches(run, reply, decisions);
  if (CancellationScope.current().consideredCancelled) return noteAll(run, calls, 'not_run');
  const ofKind = (kind: ToolSpec['kind']): Dispatch[] => calls.filter((call) => call.spec.kind === kind);
  const bound: ResultBound = {
    text_bytes: run.resolved.agent.limits.tool_result_bytes,
    stored_bytes: Math.floor(REPLY_RESULTS_BYTES / calls.length),
  };
  run.show();

  await allOf([
    ...ofKind('external').map((call) => runExternal(run, call, bound)),
    // Children come after the workspace calls, so that one reply can write a file and share it.
    runOnWorkspace(run, ofKind('workspace'), bound).then(() =>
      runChildren(run, budget, ofKind('delegate'), bound),
    ),
  ]);
}

function runExternal(run: Run, call: Dispatch, bound: ResultBound): Promise<void> {
  const { step, resolved, journal } = run;
  const { index, tool, args, grant } = call;
  const { capabilities, taints, requires_approval, idempotent } = call.spec;
  const maximumAttempts = idempotent ? IDEMPOTENT_ATTEMPTS : 1;
  const activity = remote(resolved, { summary: callsLabel([call]), maximumAttempts }).runTool({
    step,
    index,
    tool,
    args,
    grant,
    bound,
    classification: { capabilities, taints, requires_approval, idempotent },
    scope: journal.request.scope,
    metadata: journal.request.metadata,
    deadline: resolved.deadline,
  });
  return settle(run, [call], activity);
}

async function runOnWorkspace(run: Run, calls: Dispatch[], bound: ResultBound): Promise<void> {
  if (calls.length === 0) return;
  const { step, resolved, journal } = run;
  const { max_files, max_bytes } = resolved.agent.limits;
  const workspace = workspaceOf(journal);
  const summary = callsLabel(calls);
  const light =
    calls.length <= 8 &&
    calls.every(({ tool }) => tool === 'Read' || tool === 'Write') &&
    (workspace?.bytes ?? 0) <= LOCAL_WORKSPACE_BYTES;
  const activity = (light ? local(summary) : remote(resolved, { summary })).runWorkspaceTools({
    step,
    calls: calls.map(({ index, tool, args }) => ({ index, tool, args })),
    workspace,
    bound,
    max_files,
    max_bytes,
    deadline: resolved.deadline,
  });
  await settle(run, calls, activity);
}

/** An activity that ends with no result lost its worker, or never began. The model is told so. */
async function settle(run: Run, calls: Dispatch[], activity: Promise<Entry[]>): Promise<void> {
  try {
    await run.record(activity);
  } catch (error) {
    await noteAll(run, calls, isCancellation(error) ? 'aborted' : 'unknown');
  }
}

function noteAll(run: Run, calls: Dispatch[], outcome: keyof typeof NO_RESULT): Promise<void> {
  const text = NO_RESULT[outcome];
  const results = calls.map(({ index }): Fact => ({
    type: 'tool_ended',
    step: run.step,
    index,
    outcome,
    text,
  }));
  return run.note(`${outcome}: ${callsLabel(calls)}`, ...results);
}
