import { activityInfo } from '@temporalio/activity';
import type { Classification } from '../core/capabilities.js';
import { denyIfStricter, hasExpired } from '../core/decisions/gate.js';
import { messageOf } from '../core/errors.js';
import { type ResultBound, withinBound } from '../core/limits/result-bound.js';
import type { Grant } from '../core/public-data.js';
import { type StoredScope, toScope } from '../core/scope.js';
import type { CallPosition, Denial, CallResult } from '../core/stored/journal.js';
import type { Json, JsonObject } from '../core/text/json.js';
import { sha256 } from '../store/sha256.js';
import { currentRun, untilAborted, type Watch, watched } from './context.js';
import type { Deployment, ExternalTool } from './deployment.js';

export interface ExternalCall extends CallPosition {
  tool: string;
  args: JsonObject;
  /** What the gate took the tool for. */
  classification: Classification;
  grant?: Grant;
  bound: ResultBound;
  scope: StoredScope;
  metadata: Record<string, Json>;
  deadline: string;
}

type Result = Pick<CallResult, 'outcome' | 'text' | 'denial'>;

/** Runs one call that the gate let through. Whatever goes wrong in the tool is a result, for the model. */
export async function runTool(
  deployment: Deployment,
  call: ExternalCall,
): Promise<{ type: 'tool_ended' } & CallResult> {
  const result = await watched(call.deadline, (watch) => execute(deployment, call, watch));
  const shown =
    result.outcome === 'ok' ? deployment.hideSecrets(result.text) : deployment.redact(result.text);
  const text = withinBound(shown, call.bound);
  return { type: 'tool_ended', step: call.step, index: call.index, ...result, text };
}

export function abortedResult(watch: Watch): Result {
  const why = watch.reason() === 'cancelled' ? 'was cancelled' : 'ran out of time';
  return { outcome: 'aborted', text: `The delegation ${why} during this call, so its outcome is unknown.` };
}

async function execute(deployment: Deployment, call: ExternalCall, watch: Watch): Promise<Result> {
  const { signal } = watch;
  try {
    const tool = await untilAborted(signal, () => deployment.externalTool(call.tool));
    if (!tool) return { outcome: 'error', text: `${call.tool} is not available on this worker now.` };
    const denial = lateDenial(call, tool);
    // An earlier attempt may have run the tool, so report "unknown", not "denied".
    if (denial && activityInfo().attempt > 1) {
      return {
        outcome: 'unknown',
        text: `This call was interrupted and cannot be repeated. ${denial.reason}`,
      };
    }
    if (denial) return { outcome: 'denied', text: '', denial };

    const delegationId = currentRun().workflowId;
    // The arguments are part of the key because a reset can put another call at the same position.
    const idempotencyKey = sha256(
      JSON.stringify([delegationId, call.step, call.index, call.tool, call.args]),
    );
    const { grant, metadata } = call;
    const context = { signal, idempotencyKey, delegationId, scope: toScope(call.scope), metadata, grant };
    return { outcome: 'ok', text: await untilAborted(signal, () => tool.run(call.args, context)) };
  } catch (error) {
    return signal.aborted ? abortedResult(watch) : { outcome: 'error', text: messageOf(error) };
  }
}

/** Days may lie between a decision and its call, and a deploy too. */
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
