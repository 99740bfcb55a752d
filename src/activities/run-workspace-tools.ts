import { activityInfo } from '@temporalio/activity';
import { type ResultBound, withinBound } from '../core/limits/result-bound.js';
import type { Fact } from '../core/stored/journal.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import type { JsonObject } from '../core/text/json.js';
import { watched } from './context.js';
import type { Deployment } from './deployment.js';
import { handOn } from './hand-on.js';
import type { OwnedWork } from './owned-files.js';
import { abortedResult } from './run-tool.js';
import { runWorkspaceCalls } from './tools/workspace-tools.js';

export interface WorkspaceBatch extends OwnedWork {
  step: number;
  calls: { index: number; tool: string; args: JsonObject }[];
  workspace: WorkspaceRef | null;
  bound: ResultBound;
  max_files: number;
  max_bytes: number;
  deadline: string;
  /** Release 0.1 did not send it. */
  tenant_id?: string;
}

/** One reply's workspace calls, in order. They only add blobs, so running them again changes nothing. */
export function runWorkspaceTools(deployment: Deployment, batch: WorkspaceBatch): Promise<Fact[]> {
  const { step, calls, bound } = batch;
  const resultBytes = Math.min(bound.text_bytes, bound.stored_bytes);
  const limits = { resultBytes, maxFiles: batch.max_files, maxBytes: batch.max_bytes };

  return watched(batch.deadline, async (watch): Promise<Fact[]> => {
    const { signal } = watch;
    const hasBegun = !signal.aborted;
    try {
      const { store, hideSecrets } = deployment;
      const { results, workspace, written } = await runWorkspaceCalls({
        ...batch,
        store,
        limits,
        signal,
        hideSecrets,
        beforeSlowWork: leaveLocalActivity,
      });
      const ended = results.map(({ text, is_error, images }, position): Fact => ({
        type: 'tool_ended',
        step,
        index: calls[position]?.index ?? position,
        outcome: is_error ? 'error' : 'ok',
        text: withinBound(text, bound),
        ...(images && { images, format: 2 }),
      }));
      return workspace && written.length > 0
        ? [...ended, { type: 'files_written', workspace, written }]
        : ended;
    } catch (error) {
      if (!signal.aborted) throw error;
      return calls.map(({ index }) => ({
        type: 'tool_ended',
        step,
        index,
        ...abortedResult(watch, hasBegun),
      }));
    }
  });
}

/**
 * A local activity delays queries and cancels. This throws in one, and the workflow repeats the calls in a regular
 * activity.
 */
function leaveLocalActivity(): void {
  if (activityInfo().isLocal) throw handOn('These calls may be too slow for a local activity.');
}
