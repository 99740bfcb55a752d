import { randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { toAsk } from '../core/ask.js';
import { childPath, childReport } from '../core/fold/child-report.js';
import type { CallPosition, Fact } from '../core/journal.js';
import type { JsonObject } from '../core/json.js';
import { type ResultBound, withinBound } from '../core/result-bound.js';
import type { Delegation, Output } from '../core/schemas.js';
import { whyTooLarge } from '../core/size-limits.js';
import { readToolArguments } from '../core/tool-arguments.js';
import type { WorkspaceRef } from '../core/workspace.js';
import { addOutputs } from '../files/workspace.js';
import { readOutcome } from '../history/read.js';
import { unlessMissing } from '../history/rpc.js';
import type { Deployment } from './deployment.js';

export interface ChildCall {
  index: number;
  args: JsonObject;
}

export interface ChildEnd extends CallPosition {
  delegation_id: string;
  bound: ResultBound;
}

export interface Adoption {
  workspace: WorkspaceRef | null;
  files: Output[];
  max_files: number;
  max_bytes: number;
}

/** Reads each nested call and gives it a UUID, which is in history before the child starts. */
export function nameChildren(
  { limits }: Deployment,
  step: number,
  calls: ChildCall[],
): Extract<Fact, { type: 'child_started' | 'tool_ended' }>[] {
  return calls.map(({ index, args }) => {
    const mistake = (error_code: string, error: string) =>
      ({
        type: 'tool_ended',
        step,
        index,
        outcome: 'error',
        text: JSON.stringify({ error_code, error }),
      }) as const;
    const read = readToolArguments(args);
    if (read.action !== 'delegate' || read.call.continues !== undefined) {
      return mistake('malformed_call', 'This tool only starts a new task, and returns its result.');
    }
    const ask = toAsk(read.call);
    const tooLarge = whyTooLarge(ask, limits);
    if (tooLarge !== undefined) return mistake('limit_exceeded', tooLarge);
    return { type: 'child_started', step, index, delegation_id: randomUUID(), ask, refusal: read.refusal };
  });
}

/** What a closed child leaves its parent: what folds upward, and a result for the model. */
export async function reportChild(
  client: Client,
  { delegation_id, bound, step, index }: ChildEnd,
): Promise<Fact[]> {
  const outcome = await unlessMissing(readOutcome(client, { workflowId: delegation_id }));
  if (!outcome)
    return [{ type: 'tool_ended', step, index, outcome: 'aborted', text: 'The child never started.' }];
  const text = withinBound(JSON.stringify(present(outcome.delegation)), bound);
  const completed = outcome.delegation.status === 'completed';
  return [
    childReport({ step, index }, outcome),
    { type: 'tool_ended', step, index, outcome: completed ? 'ok' : 'error', text },
  ];
}

/** The result goes last, since it is what a cut will shorten. */
function present({
  delegation_id,
  status,
  error_code,
  error,
  first_party,
  outputs,
  result,
}: Delegation): JsonObject {
  const files = outputs.slice(0, 50).map(({ path }) => childPath(delegation_id, path));
  return { delegation_id, status, error_code, error, first_party, files, result };
}

/** Past the parent's own limit on files written, a child's outputs stay with the child alone. */
export async function adoptFiles({ store }: Deployment, adoption: Adoption): Promise<Fact[]> {
  const limits = { maxFiles: adoption.max_files, maxBytes: adoption.max_bytes };
  const workspace = await addOutputs(store, adoption.workspace, adoption.files, limits);
  return workspace ? [{ type: 'files_written', workspace, written: adoption.files }] : [];
}
