import type { Classification } from '../core/capabilities.js';
import { OUTCOME_UNKNOWN } from '../core/decisions/failures.js';
import { denyIfStricter, hasExpired } from '../core/decisions/gate.js';
import { DelegateError, messageOf } from '../core/errors.js';
import { attemptsAllowed } from '../core/limits/limits.js';
import { type ResultBound, withinBound } from '../core/limits/result-bound.js';
import type { Grant } from '../core/public-data.js';
import { type StoredScope, toScope } from '../core/scope.js';
import type { CallPosition, CallResult, Denial, Fact } from '../core/stored/journal.js';
import type { Json, JsonObject } from '../core/text/json.js';
import { preview } from '../core/text/text.js';
import { sha256 } from '../store/sha256.js';
import type { BlobRef } from '../store/store.js';
import { CallTimeout, withinTimeout } from './call-timeout.js';
import { confirmTask } from './confirm-task.js';
import { currentRun, untilAborted, type Watch, watched } from './context.js';
import type { Deployment, ExternalTool } from './deployment.js';
import { attemptsBegun, isHandedOn } from './hand-on.js';
import { outlastOutage } from './outlast-outage.js';
import type { OwnedWork } from './owned-files.js';
import type { Services } from './services.js';
import { storeContent } from './tools/media/store-content.js';
import { FailureWithContent, type ToolContent } from './tools/media/tool-content.js';
import { type CallWorkspace, openCallFiles } from './workspace-call.js';

export interface ExternalCall extends CallPosition, OwnedWork {
  tool: string;
  args: JsonObject;
  /** The tool's classification when the gate decided on the call. */
  classification: Classification;
  grant?: Grant;
  bound: ResultBound;
  scope: StoredScope;
  metadata: Record<string, Json>;
  deadline: string;
  /** Set for a tool that fetches a URL, and so may hold a whole page in memory. */
  downloads?: true;
  /** For a tool of the kind `workspace`. */
  workspace?: CallWorkspace;
  /** Set once the call has been handed on: how many attempts may have begun before that. */
  attempts_begun?: number;
}

type Result = Pick<CallResult, 'outcome' | 'text' | 'images' | 'denial'> &
  Pick<Fact, 'format' | 'warnings'> & { changes?: Fact[] };

/** Runs one call that the gate let through. Whatever goes wrong in the tool is a result, for the model. */
export async function runTool(services: Services, call: ExternalCall): Promise<Fact[]> {
  const { deployment } = services;
  const { changes = [], ...result } = await watched(call.deadline, (watch) => execute(services, call, watch));
  const shown =
    result.outcome === 'ok' ? deployment.hideSecrets(result.text) : deployment.redact(result.text);
  const text = withinBound(shown, call.bound);
  return [{ type: 'tool_ended', step: call.step, index: call.index, ...result, text }, ...changes];
}

/** For a call that a cancel or the deadline has stopped. */
export function abortedResult(watch: Watch, hadBegun: boolean): Result {
  const why = watch.reason() === 'cancelled' ? 'was cancelled' : 'ran out of time';
  if (!hadBegun) return { outcome: 'not_run', text: `Not run: the delegation ${why} first.` };
  return { outcome: 'aborted', text: `The delegation ${why} during this call, so its outcome is unknown.` };
}

async function execute(services: Services, call: ExternalCall, watch: Watch): Promise<Result> {
  const { signal } = watch;
  const begunBefore = (call.attempts_begun ?? 0) + attemptsBegun();
  if (begunBefore >= attemptsAllowed(call.classification)) {
    return { outcome: 'unknown', text: OUTCOME_UNKNOWN };
  }
  let hasBegun = begunBefore > 0;
  try {
    const tool = await untilAborted(signal, () => services.deployment.externalTool(call.tool));
    if (!tool) {
      await services.rollout.leaveForNewerWorker(`the tool ${call.tool}`, (agents) =>
        agents.some(({ tools }) => tools.includes(call.tool)),
      );
      return {
        outcome: 'error',
        text: `${call.tool} is not available on this worker now. Go on without it.`,
      };
    }
    const denial = lateDenial(call, tool);
    // An earlier attempt may have run the tool, so report "unknown", not "denied".
    if (denial && begunBefore > 0) {
      return {
        outcome: 'unknown',
        text: `This call was interrupted and cannot be repeated. ${denial.reason}`,
      };
    }
    if (denial) return { outcome: 'denied', text: '', denial };
    const files =
      call.workspace && (await openCallFiles(services.deployment, call.workspace, call.bound, signal));
    if (!call.classification.idempotent && (await confirmTask(services.client)) === 'cancelled') {
      return { outcome: 'not_run', text: 'Not run: the delegation was cancelled first.' };
    }

    const delegationId = currentRun().workflowId;
    // The arguments are part of the key because a reset can put another call at the same position.
    const idempotencyKey = sha256(
      JSON.stringify([delegationId, call.step, call.index, call.tool, call.args]),
    );
    const { grant, metadata } = call;
    const context = { idempotencyKey, delegationId, scope: toScope(call.scope), metadata, grant };
    const result = await withinTimeout(tool, signal, (callSignal) => {
      hasBegun = true;
      return tool.run(call.args, { ...context, signal: callSignal }, files);
    }).then(
      (output) => toResult(services.deployment, call, 'ok', output, signal),
      (error: unknown) => {
        if (signal.aborted || error instanceof CallTimeout || isWorthRetrying(call, error)) throw error;
        const output = error instanceof FailureWithContent ? error.content : messageOf(error);
        return toResult(services.deployment, call, 'error', output, signal);
      },
    );
    return files ? { ...result, changes: await files.save() } : result;
  } catch (error) {
    if (isHandedOn(error) || (!signal.aborted && isWorthRetrying(call, error))) throw error;
    if (signal.aborted) return abortedResult(watch, hasBegun);
    const isUnknown = error instanceof CallTimeout && !call.classification.idempotent;
    return { outcome: isUnknown ? 'unknown' : 'error', text: messageOf(error) };
  }
}

async function toResult(
  deployment: Deployment,
  { tool, bound, deadline }: ExternalCall,
  outcome: 'ok' | 'error',
  output: string | ToolContent,
  signal: AbortSignal,
): Promise<Result> {
  if (typeof output === 'string') return { outcome, text: output };
  const textBytes = Math.min(bound.text_bytes, bound.stored_bytes);
  const put = (bytes: Uint8Array): Promise<BlobRef> =>
    outlastOutage(() => deployment.store.put(bytes), { limits: deployment.limits, deadline, signal });
  const { text, images, fault } = await storeContent(put, output, textBytes);
  const cause = fault && preview(deployment.redact(fault), 500);
  return {
    outcome,
    text,
    ...(images.length > 0 && { images, format: 2 }),
    ...(cause && { warnings: [`A picture from ${tool} could not be shown. ${cause}`] }),
  };
}

/** An outage of the store is not the tool's fault, so an idempotent call is retried. */
function isWorthRetrying({ workspace, classification }: ExternalCall, error: unknown): boolean {
  return (
    workspace !== undefined && classification.idempotent && error instanceof DelegateError && error.retryable
  );
}

/** Checks the grant and the classification again, because days or a deploy may have passed since the gate decided. */
function lateDenial(
  { tool, grant, classification }: ExternalCall,
  { spec }: ExternalTool,
): Denial | undefined {
  if (!grant || !hasExpired(grant, Date.now())) return denyIfStricter(tool, classification, spec);
  return {
    reason: `The grant ${grant.grant_ref} expired before the call could run.`,
    missing: grant.covered,
  };
}
