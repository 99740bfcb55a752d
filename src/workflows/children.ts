import { CancellationScope, executeChild } from '@temporalio/workflow';
import { isUnderQuota } from '../core/fold/state.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import type { EntryOf, Fact } from '../core/stored/journal.js';
import { MEMO_KEY, toMemo } from '../core/stored/memo.js';
import { DELEGATION_WORKFLOW, SEARCH_ATTRIBUTES } from '../core/stored/names.js';
import { type DelegationRequest, formatOfGating } from '../core/stored/request.js';
import { callsLabel, workflowDetails, workflowSummary } from '../core/text/ui-labels.js';
import { activityIn, allOf, local } from './activities.js';
import type { Dispatch } from './dispatch.js';
import type { Run } from './run.js';
import type { TreeBudget } from './tree-budget.js';

/** Runs a reply's `delegate` calls as parallel child workflows, and journals each child's result. */
export async function runChildren(
  run: Run,
  budget: TreeBudget,
  calls: Dispatch[],
  bound: ResultBound,
): Promise<void> {
  if (calls.length === 0) return;
  const { step } = run;
  const { place } = budget;
  const { children: admitted } = await budget.draw(calls.length);
  if (admitted < calls.length) {
    await run.note('the tree is full', ...calls.slice(admitted).map(treeIsFull(run)));
  }

  const starting = calls.slice(0, admitted);
  if (starting.length === 0) return;
  const entries = await run.recordLocal(
    local(callsLabel(starting)).nameChildren(
      step,
      starting.map(({ index, args }) => ({ index, args })),
      { delegates: run.resolved.agent.delegates, caller: run.journal.request.scope.agent_id },
    ),
  );
  run.show();

  // Reports run one at a time, since each adds its child's files to the workspace that the one before it left.
  let reported = Promise.resolve();
  const runAndReport = async (entry: (typeof entries)[number]): Promise<void> => {
    const call = starting.find(({ index }) => index === entry.index);
    if (entry.type !== 'child_started' || !call) return;
    run.requests.listenTo(entry.delegation_id, { step, index: entry.index });
    await place.withChild(entry.delegation_id, () =>
      runChild(entry.delegation_id, childRequest(run, entry, call)),
    );
    if (run.journal.request.attended) await run.requests.childClosed(entry.delegation_id);
    const next = (): Promise<void> => report(run, entry, bound);
    try {
      await (reported = reported.then(next, next));
    } finally {
      budget.freeLease(entry.delegation_id);
    }
  };
  await place.waiting(allOf(entries.map((entry) => place.working(() => runAndReport(entry)))));
}

async function runChild(workflowId: string, request: DelegationRequest): Promise<void> {
  await executeChild(DELEGATION_WORKFLOW, {
    workflowId,
    args: [request],
    memo: { [MEMO_KEY]: toMemo(request) },
    // With no chat key, a child stays out of the chat's list.
    typedSearchAttributes: [
      { key: { name: SEARCH_ATTRIBUTES.tenant, type: 'KEYWORD' }, value: request.keys.tenant },
    ],
    staticSummary: workflowSummary(request),
    staticDetails: workflowDetails(request),
    cancellationType: 'WAIT_CANCELLATION_COMPLETED',
    parentClosePolicy: 'REQUEST_CANCEL',
  }).catch(() => {
    // `report` reads the child's outcome from its history, which also works after a cancel or a termination.
  });
}

/** Runs after a cancel too, so that what a child spent is never lost. */
async function report(run: Run, started: EntryOf<'child_started'>, bound: ResultBound): Promise<void> {
  const { step, index, delegation_id, ask } = started;
  const { max_files, max_bytes } = run.resolved.agent.limits;
  const reportChild = activityIn(run.format, 'reportChild', {
    summary: callsLabel([{ tool: 'result of', args: { target_agent_id: ask.target_agent_id } }]),
    startToCloseTimeout: '30 seconds',
    retry: { initialInterval: '250 ms', maximumInterval: '30 seconds' },
  });
  const child = {
    step,
    index,
    delegation_id,
    bound,
    owner: run.owner,
    workspace: run.workspace,
    max_files,
    max_bytes,
  };
  await CancellationScope.nonCancellable(() => run.record(reportChild(child)));
}

function childRequest(run: Run, started: EntryOf<'child_started'>, call: Dispatch): DelegationRequest {
  const { journal, resolved } = run;
  const { scope, keys, grants, attended, metadata, in_burst, parent, owns_files } = journal.request;
  const underQuota = isUnderQuota(journal);
  // A 0.1 worker would ignore a limit in dollars. If this run is itself a child, its own format says whether such
  // a limit applies further up.
  const needsFormat2 =
    underQuota ||
    resolved.agent.limits.cost_budget_usd !== undefined ||
    (parent && journal.request.format > 1);
  return {
    format: needsFormat2 ? 2 : formatOfGating({ grants, attended }),
    created_at: started.at,
    ...started.ask,
    scope,
    keys,
    grants,
    attended,
    metadata,
    in_burst,
    owns_files,
    sub_agent_id: call.call_id,
    // The call was written before any call of its reply had run, so it carries only the taint from before them.
    tainted: run.totals.beforeLastReply().tainted,
    parent: {
      delegation_id: journal.delegation_id,
      depth: (parent?.depth ?? 0) + 1,
      deadline: run.deadline,
      delegates: resolved.agent.delegates,
      workspace: run.workspace,
      ...(underQuota && { under_quota: true }),
    },
    ...(started.refusal && { refused: { refusal: started.refusal } }),
  };
}

function treeIsFull({ step }: Run): (call: Dispatch) => Fact {
  const error = 'This tree of delegations may start no more. Do the rest of the task yourself.';
  const text = JSON.stringify({ error_code: 'limit_exceeded', error });
  return ({ index }) => ({ type: 'tool_ended', step, index, outcome: 'error', text });
}
