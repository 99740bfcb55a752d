import { CancellationScope, isCancellation } from '@temporalio/workflow';
import type { ToolSpec } from '../core/agent.js';
import { workspaceOf } from '../core/fold/state.js';
import { argumentsOf } from '../core/gate.js';
import type { Decision, Entry, EntryOf, Fact } from '../core/journal.js';
import type { JsonObject } from '../core/json.js';
import { callsLabel } from '../core/labels.js';
import { MIB, REPLY_RESULTS_BYTES } from '../core/limits.js';
import { callsOf } from '../core/message.js';
import type { ResultBound } from '../core/result-bound.js';
import type { Grant } from '../core/schemas.js';
import { allOf, local, remote } from './activities.js';
import { runChildren } from './children.js';
import type { Turn } from './turn.js';

/** A call that the gate let through. */
export interface Dispatch {
  index: number;
  call_id: string;
  tool: string;
  args: JsonObject;
  spec: ToolSpec;
  grant: Grant | undefined;
}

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
export async function runCalls(turn: Turn, reply: EntryOf<'replied'>, decisions: Decision[]): Promise<void> {
  const calls = dispatches(turn, reply, decisions);
  if (CancellationScope.current().consideredCancelled) return noteAll(turn, calls, 'not_run');
  const ofKind = (kind: ToolSpec['kind']): Dispatch[] => calls.filter((call) => call.spec.kind === kind);
  const bound: ResultBound = {
    text_bytes: turn.resolved.agent.limits.tool_result_bytes,
    stored_bytes: Math.floor(REPLY_RESULTS_BYTES / calls.length),
  };
  turn.run.show();

  await allOf([
    ...ofKind('external').map((call) => runExternal(turn, call, bound)),
    // Children come after the workspace calls, so that one reply can write a file and share it.
    runOnWorkspace(turn, ofKind('workspace'), bound).then(() => runChildren(turn, ofKind('delegate'), bound)),
  ]);
}

function dispatches(
  { journal, resolved }: Turn,
  reply: EntryOf<'replied'>,
  decisions: Decision[],
): Dispatch[] {
  const grants = [...journal.request.grants, ...resolved.agent.grants];
  return callsOf(reply.parts).flatMap((part, index) => {
    const decision = decisions[index];
    if (decision?.gate !== 'allowed' && decision?.gate !== 'granted') return [];
    const spec = resolved.agent.tools.find(({ name }) => name === part.tool);
    const args = argumentsOf(part);
    const grant = decision.gate === 'granted' ? grants[decision.grant] : undefined;
    return spec && args ? [{ index, call_id: part.call_id, tool: part.tool, args, spec, grant }] : [];
  });
}

function runExternal(turn: Turn, call: Dispatch, bound: ResultBound): Promise<void> {
  const { step, resolved, journal } = turn;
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
  return settle(turn, [call], activity);
}

async function runOnWorkspace(turn: Turn, calls: Dispatch[], bound: ResultBound): Promise<void> {
  if (calls.length === 0) return;
  const { step, resolved, journal } = turn;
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
  await settle(turn, calls, activity);
}

/** An activity that ends with no result lost its worker, or never began. The model is told so. */
async function settle(turn: Turn, calls: Dispatch[], activity: Promise<Entry[]>): Promise<void> {
  try {
    await turn.run.record(activity);
  } catch (error) {
    await noteAll(turn, calls, isCancellation(error) ? 'aborted' : 'unknown');
  }
}

function noteAll({ run, step }: Turn, calls: Dispatch[], outcome: keyof typeof NO_RESULT): Promise<void> {
  const text = NO_RESULT[outcome];
  const results = calls.map(({ index }): Fact => ({ type: 'tool_ended', step, index, outcome, text }));
  return run.note(`${outcome}: ${callsLabel(calls)}`, ...results);
}
