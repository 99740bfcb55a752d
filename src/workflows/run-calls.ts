import { CancellationScope } from '@temporalio/workflow';
import type { ToolSpec } from '../core/agent.js';
import { MIB, REPLY_RESULTS_BYTES } from '../core/limits/limits.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import type { Decision, EntryOf } from '../core/stored/journal.js';
import { HANDED_ON } from '../core/stored/names.js';
import { callsLabel } from '../core/text/ui-labels.js';
import { allOf, causeOf, local, remote } from './activities.js';
import { runChildren } from './children.js';
import { type Dispatch, dispatches } from './dispatch.js';
import { settleHeld, type Waiting } from './held-calls.js';
import { noteFailure, noteHistoryFull, noteNotRun } from './missing-results.js';
import { runTool } from './run-tool.js';
import type { Run } from './run.js';
import { historyIsFull, type TreeBudget } from './tree-budget.js';

/** A local activity delays queries and cancels, so it is used only for a few quick calls on a small workspace. */
const LOCAL_CALLS = 8;
const LOCAL_WORKSPACE_BYTES = 4 * MIB;

/** Runs a reply's calls side by side, and returns when each has a result in the journal, even if cancelled. */
export async function runCalls(
  run: Run,
  budget: TreeBudget,
  reply: EntryOf<'replied'>,
  decisions: Decision[],
): Promise<void> {
  const calls = dispatches(run, reply, decisions);
  if (CancellationScope.current().consideredCancelled) return noteNotRun(run, calls);
  const bound: ResultBound = {
    text_bytes: run.resolved.agent.limits.tool_result_bytes,
    stored_bytes: Math.floor(REPLY_RESULTS_BYTES / calls.length),
  };
  const needsSettling = calls.some(({ held, spec }) => held ?? spec.kind === 'question');
  const { ready, waiting } = needsSettling ? await settleHeld(run, calls) : { ready: calls, waiting: [] };
  run.show();

  const { place } = budget;
  const ofKind = (kind: ToolSpec['kind']): Dispatch[] => ready.filter((call) => call.spec.kind === kind);
  const usesWorkspace = ({ call }: Waiting): boolean =>
    call.spec.kind === 'workspace' || call.spec.kind === 'delegate';
  const onceApproved = async ({ approved }: Waiting): Promise<void> => {
    for (const call of await approved) await place.working(() => runApproved(run, budget, call, bound));
  };
  const work = allOf([
    ...ofKind('external').map((call) => place.working(() => runTool(run, call, bound))),
    ...waiting.filter((each) => !usesWorkspace(each)).map(onceApproved),
    // Children come after the workspace calls, so that one reply can write a file and share it.
    // The workspace takes one change at a time, so approved calls that use it come last, in call order.
    waiting.filter(usesWorkspace).reduce(
      (before, each) => before.finally(() => onceApproved(each)),
      place.working(() =>
        runOnWorkspace(run, ofKind('workspace'), bound).then(() =>
          runChildren(run, budget, ofKind('delegate'), bound),
        ),
      ),
    ),
  ]);
  await place.waiting(work);
}

function runApproved(run: Run, budget: TreeBudget, call: Dispatch, bound: ResultBound): Promise<void> {
  if (CancellationScope.current().consideredCancelled) return noteNotRun(run, [call]);
  if (call.spec.kind === 'delegate') return runChildren(run, budget, [call], bound);
  return call.spec.kind === 'workspace' ? runOnWorkspace(run, [call], bound) : runTool(run, call, bound);
}

/** Runs the workspace calls in call order. Consecutive calls of the file tools share one activity. */
async function runOnWorkspace(run: Run, calls: Dispatch[], bound: ResultBound): Promise<void> {
  const waiting = [...calls];
  for (let next = waiting[0]; next; next = waiting[0]) {
    if (CancellationScope.current().consideredCancelled) return noteNotRun(run, waiting);
    // One such call can list thousands of changed files, so several of them could exceed Temporal's history limit.
    if (next.spec.alone && historyIsFull(run)) return noteHistoryFull(run, waiting);
    const nextAlone = waiting.findIndex(({ spec }) => spec.alone);
    const group = waiting.splice(0, nextAlone === -1 ? waiting.length : Math.max(nextAlone, 1));
    await (next.spec.alone ? runTool(run, next, bound) : runFileTools(run, group, bound));
  }
}

async function runFileTools(run: Run, calls: Dispatch[], bound: ResultBound): Promise<void> {
  const { step, workspace, deadline, owner } = run;
  const { max_files, max_bytes } = run.resolved.agent.limits;
  const { tenant_id } = run.journal.request.scope;
  const summary = callsLabel(calls);
  const isLight =
    calls.length <= LOCAL_CALLS &&
    calls.every(({ spec }) => spec.quick) &&
    (workspace?.bytes ?? 0) <= LOCAL_WORKSPACE_BYTES;
  const batch = calls.map(({ index, tool, args }) => ({ index, tool, args }));
  const argument = { step, calls: batch, workspace, bound, max_files, max_bytes, deadline, tenant_id, owner };

  const runRegular = (format: number): Promise<unknown> => {
    const state = { journal: run.journal, resolved: run.resolved, deadline, format };
    return run.record(remote(state, 'runWorkspaceTools', { summary })(argument));
  };
  async function runLocal(): Promise<void> {
    try {
      await run.recordLocal(local(summary).runWorkspaceTools(argument));
    } catch (error) {
      if (causeOf(error)?.type !== HANDED_ON) throw error;
      // A quick tool found slow work, such as a PDF. Release 0.1 never fails that way.
      await runRegular(2);
    }
  }

  try {
    await (isLight ? runLocal() : runRegular(run.format));
  } catch (error) {
    await noteFailure(run, calls, error, 'error');
  }
}
