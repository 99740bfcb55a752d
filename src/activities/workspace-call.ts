import { setTimeout as sleep } from 'node:timers/promises';
import { DelegateError } from '../core/errors.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import { NewerDataError } from '../core/stored/format.js';
import type { Fact } from '../core/stored/journal.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import { loadManifest } from '../files/manifest.js';
import { backOffMs, currentRun } from './context.js';
import type { CallFiles, Deployment } from './deployment.js';
import { handOn } from './hand-on.js';
import { startChanges } from './list-changes.js';
import { OpenWorkspace } from './tools/open-workspace.js';

/** The files as they are before a call, and the limits on what it may write. */
export interface CallWorkspace {
  ref: WorkspaceRef | null;
  max_files: number;
  max_bytes: number;
  /** The worker agent, whose ceiling says which paths are scratch space. */
  agent: string;
}

/**
 * The workspace of one call of `Bash` or of a configured tool. An outage of the store is waited out here,
 * because a tool that is not idempotent gets no second attempt.
 */
export async function openCallFiles(
  deployment: Deployment,
  { ref, max_files, max_bytes, agent }: CallWorkspace,
  bound: ResultBound,
  signal: AbortSignal,
): Promise<CallFiles & { save(): Promise<Fact[]> }> {
  const { store, agents, limits, hideSecrets } = deployment;
  async function retryOutages<Result>(work: () => Promise<Result>): Promise<Result> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof DelegateError && error.retryable)) throw error;
        await sleep(backOffMs(limits, attempt), undefined, { signal });
      }
    }
  }

  const manifest = await retryOutages(() => loadManifest(store, ref)).catch((error: unknown) => {
    // The tool has not begun, so leaving it for a newer worker must not use up an attempt.
    throw error instanceof NewerDataError ? handOn(error.message, 1000) : error;
  });
  const workspace = new OpenWorkspace(store, manifest, { maxFiles: max_files, maxBytes: max_bytes }, signal);
  const ignore = agents.find(({ name }) => name === agent)?.share_in?.ignore ?? [];
  async function save(): Promise<Fact[]> {
    const change = await retryOutages(() => workspace.save());
    return change ? [await retryOutages(() => startChanges(store, change))] : [];
  }
  return { workspace, runId: currentRun().runId, bound, ignore, hideSecrets, save };
}
