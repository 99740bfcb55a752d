import { setImmediate as nextTick } from 'node:timers/promises';
import type { ToolSpec } from '../../core/agent.js';
import type { Output } from '../../core/public-data.js';
import { isLasting } from '../../core/stored/format.js';
import type { WorkspaceRef } from '../../core/stored/workspace.js';
import type { JsonObject } from '../../core/text/json.js';
import { cutToBytes, quote } from '../../core/text/text.js';
import { loadManifest, type OutputLimits } from '../../files/manifest.js';
import type { Store } from '../../store/store.js';
import { edit } from './edit.js';
import { glob } from './glob.js';
import { grep } from './grep.js';
import { OpenWorkspace } from './open-workspace.js';
import { read } from './read.js';
import { ToolError } from './tool-error.js';
import type { ToolOutput, WorkspaceContext } from './tool-shape.js';
import { write } from './write.js';

const TOOLS = [read, write, edit, glob, grep];

export const WORKSPACE_TOOLS: ToolSpec[] = TOOLS.map(({ spec }) => spec);

interface Call {
  tool: string;
  args: JsonObject;
}

interface Result extends ToolOutput {
  is_error: boolean;
}

export interface WorkspaceCalls {
  store: Store;
  /** `null` is empty, and needs no store until something is written. */
  workspace: WorkspaceRef | null;
  calls: Call[];
  limits: OutputLimits & { resultBytes: number };
  signal: AbortSignal;
  hideSecrets: WorkspaceContext['hideSecrets'];
  beforeSlowWork?: WorkspaceContext['beforeSlowWork'];
}

export interface WorkspaceResults {
  /** One for each call. */
  results: Result[];
  workspace: WorkspaceRef | null;
  /** Each file that the calls wrote, once, as they left it. */
  written: Output[];
}

/**
 * Runs a reply's workspace calls in order, each seeing what the last one left. The workspace that it is
 * given never changes, so the whole can be tried again. Throws only `unavailable`, `NewerDataError`,
 * the signal's reason, and what `beforeSlowWork` throws.
 */
export async function runWorkspaceCalls(request: WorkspaceCalls): Promise<WorkspaceResults> {
  const { store, calls, limits, signal, hideSecrets, beforeSlowWork } = request;
  const { resultBytes } = limits;
  const bounded = (result: Result) => ({
    ...result,
    text: cutToBytes(hideSecrets(result.text), resultBytes),
  });
  try {
    const workspace = new OpenWorkspace(store, await loadManifest(store, request.workspace), limits, signal);
    const context = { workspace, resultBytes, signal, hideSecrets, beforeSlowWork };
    const results: Result[] = [];
    for (const call of calls) {
      // Calls on cached files do no I/O, so yield between them to let heartbeats through.
      await nextTick();
      signal.throwIfAborted();
      results.push(bounded(await run(call, context).catch(asResult)));
    }
    const change = await workspace.save();
    return { results, workspace: change?.workspace ?? request.workspace, written: change?.written ?? [] };
  } catch (error) {
    // With no manifest to read or to save, none of the calls has had any effect.
    const result = bounded(asResult(error));
    return { results: calls.map(() => result), workspace: request.workspace, written: [] };
  }
}

async function run({ tool, args }: Call, context: WorkspaceContext): Promise<Result> {
  const found = TOOLS.find(({ spec }) => spec.name === tool);
  if (!found) throw new ToolError(`${quote(tool)} is not a workspace tool.`);
  const output = await found.run(args, context);
  return { ...(typeof output === 'string' ? { text: output } : output), is_error: false };
}

function asResult(error: unknown): Result {
  if (error instanceof ToolError || isLasting(error)) {
    return { text: error.message, is_error: true };
  }
  throw error;
}
