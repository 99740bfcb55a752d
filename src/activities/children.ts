import { randomUUID } from 'node:crypto';
import { activityInfo } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import { usableBy, withAgentsIfNoTarget } from '../core/agent.js';
import { toAsk } from '../core/arguments/ask.js';
import { readToolArguments } from '../core/arguments/tool-arguments.js';
import { DelegateError, messageOf } from '../core/errors.js';
import { childReport } from '../core/fold/child-report.js';
import { KIB } from '../core/limits/limits.js';
import { type ResultBound, withinBound } from '../core/limits/result-bound.js';
import { whyTooLarge } from '../core/limits/size-limits.js';
import type { Output } from '../core/public-data.js';
import { NewerDataError } from '../core/stored/format.js';
import type { CallPosition, Fact } from '../core/stored/journal.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import type { JsonObject } from '../core/text/json.js';
import { jsonBytes, preview } from '../core/text/text.js';
import { CHILDREN_FOLDER } from '../files/paths.js';
import { addOutputs } from '../files/workspace.js';
import { readOutcome } from '../history/read.js';
import type { Store } from '../store/store.js';
import { unlessMissing } from '../temporal/rpc.js';
import type { Deployment } from './deployment.js';
import type { OwnedWork } from './owned-files.js';

export interface ChildCall {
  index: number;
  args: JsonObject;
}

/** Which agents the parent may delegate to: those that it lists, and that the tree's calling agent may use. */
export interface ChildReach {
  delegates: string[];
  caller: string;
}

export interface ChildEnd extends CallPosition, OwnedWork {
  delegation_id: string;
  bound: ResultBound;
  /** The parent's, with its limits on files written. */
  workspace: WorkspaceRef | null;
  max_files: number;
  max_bytes: number;
}

const STORE_ATTEMPTS = 3;
/** The list of a child's files shares one payload with its audit and its result. */
const FILE_LIST_BYTES = 700 * KIB;

/** Reads each nested call and gives it a UUID, which is in history before the child starts. */
export function nameChildren(
  { limits, agents }: Deployment,
  step: number,
  calls: ChildCall[],
  reach: ChildReach,
): Extract<Fact, { type: 'child_started' | 'tool_ended' }>[] {
  const usable = usableBy(agents, reach.caller).filter(({ name }) => reach.delegates.includes(name));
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
      return mistake(
        'malformed_call',
        'This tool only starts a new task, and returns its result. Send target_agent_id and task.',
      );
    }
    const ask = toAsk(read.call);
    const tooLarge = whyTooLarge(ask, limits);
    if (tooLarge !== undefined) return mistake('limit_exceeded', tooLarge);
    const refusal = read.refusal && withAgentsIfNoTarget(read.refusal, ask.target_agent_id, usable);
    return { type: 'child_started', step, index, delegation_id: randomUUID(), ask, refusal };
  });
}

/**
 * Reads a closed child's outcome into its parent's journal: usage, taint and audit, its files, and a result for
 * the model.
 */
export async function reportChild({ store }: Deployment, client: Client, child: ChildEnd): Promise<Fact[]> {
  const { delegation_id: id, step, index } = child;
  const outcome = await unlessMissing(readOutcome(client, { workflowId: id }));
  if (!outcome) {
    return [{ type: 'tool_ended', step, index, outcome: 'aborted', text: 'The child never started.' }];
  }

  const { status, error_code, error, first_party, outputs, result } = outcome.delegation;
  const written = outputs.map((output) => ({ ...output, path: `${CHILDREN_FOLDER}/${id}/${output.path}` }));
  const { workspace, warning } = written.length > 0 ? await addChildFiles(store, child, written) : {};
  const files = warning ?? written.slice(0, 50).map(({ path }) => path);
  // The result goes last, so that only it is shortened if the text is too long.
  const shown = JSON.stringify({ delegation_id: id, status, error_code, error, first_party, files, result });
  const text = withinBound(shown, child.bound);
  return [
    { ...childReport(child, outcome), ...(warning && { warnings: [warning] }) },
    { type: 'tool_ended', step, index, outcome: status === 'completed' ? 'ok' : 'error', text },
    ...(workspace ? [{ type: 'files_written' as const, workspace, written }] : []),
  ];
}

/**
 * Adds a child's files to its parent's workspace. It returns a warning if the store keeps failing, so that an
 * outage neither delays a cancel or the deadline nor loses the child's usage and audit.
 */
async function addChildFiles(
  store: Store,
  child: ChildEnd,
  written: Output[],
): Promise<{ workspace?: WorkspaceRef; warning?: string }> {
  const leftBehind = (cause: string) => ({
    warning: `The files of delegation ${child.delegation_id} could not be added to its parent’s workspace. Collect them from that delegation. ${cause}`,
  });
  if (jsonBytes(written) > FILE_LIST_BYTES) return leftBehind('They are too many to list in one step.');
  try {
    const limits = { maxFiles: child.max_files, maxBytes: child.max_bytes };
    const workspace = await addOutputs(store, child.workspace, written, limits);
    return workspace
      ? { workspace }
      : leftBehind('They are over the limits on files written, or their paths are taken.');
  } catch (error) {
    const mayPass = error instanceof NewerDataError || (error instanceof DelegateError && error.retryable);
    if (mayPass && activityInfo().attempt < STORE_ATTEMPTS) throw error;
    return leftBehind(preview(messageOf(error), 500));
  }
}
