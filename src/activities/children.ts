import { randomUUID } from 'node:crypto';
import { activityInfo } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { toAsk } from '../core/arguments/ask.js';
import { readToolArguments } from '../core/arguments/tool-arguments.js';
import { DelegateError } from '../core/errors.js';
import { childReport } from '../core/fold/child-report.js';
import { type ResultBound, withinBound } from '../core/limits/result-bound.js';
import { whyTooLarge } from '../core/limits/size-limits.js';
import type { Output } from '../core/public-data.js';
import type { CallPosition, Fact } from '../core/stored/journal.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import type { JsonObject } from '../core/text/json.js';
import { addOutputs } from '../files/workspace.js';
import { readOutcome } from '../history/read.js';
import type { Store } from '../store/store.js';
import { unlessMissing } from '../temporal/rpc.js';
import type { Deployment } from './deployment.js';

export interface ChildCall {
  index: number;
  args: JsonObject;
}

export interface ChildEnd extends CallPosition {
  delegation_id: string;
  bound: ResultBound;
  /** The parent's, with its limits on files written. */
  workspace: WorkspaceRef | null;
  max_files: number;
  max_bytes: number;
}

const STORE_ATTEMPTS = 3;
const LEFT_BEHIND =
  'The files that it wrote could not be added to your workspace. They stay with that delegation.';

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

/** What a closed child leaves its parent: what folds upward, its files, and a result for the model. */
export async function reportChild({ store }: Deployment, client: Client, child: ChildEnd): Promise<Fact[]> {
  const { delegation_id: id, step, index } = child;
  const outcome = await unlessMissing(readOutcome(client, { workflowId: id }));
  if (!outcome) {
    return [{ type: 'tool_ended', step, index, outcome: 'aborted', text: 'The child never started.' }];
  }

  const { status, error_code, error, first_party, outputs, result } = outcome.delegation;
  const written = outputs.map((output) => ({ ...output, path: `.delegations/${id}/${output.path}` }));
  const workspace = written.length > 0 ? await adopt(store, child, written) : undefined;
  const files =
    workspace || written.length === 0 ? written.slice(0, 50).map(({ path }) => path) : LEFT_BEHIND;
  // The result goes last, since it is what a cut will shorten.
  const shown = JSON.stringify({ delegation_id: id, status, error_code, error, first_party, files, result });
  const text = withinBound(shown, child.bound);
  return [
    childReport(child, outcome),
    { type: 'tool_ended', step, index, outcome: status === 'completed' ? 'ok' : 'error', text },
    ...(workspace ? [{ type: 'files_written' as const, workspace, written }] : []),
  ];
}

/** A store that stays away must not hold up a cancel or the deadline, nor lose the child's usage and audit. */
async function adopt(store: Store, child: ChildEnd, written: Output[]): Promise<WorkspaceRef | undefined> {
  try {
    return await addOutputs(store, child.workspace, written, {
      maxFiles: child.max_files,
      maxBytes: child.max_bytes,
    });
  } catch (error) {
    if (error instanceof DelegateError && error.retryable && activityInfo().attempt < STORE_ATTEMPTS) {
      throw error;
    }
    return undefined;
  }
}
