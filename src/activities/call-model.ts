import { activityInfo, ApplicationFailure, heartbeat } from '@temporalio/activity';
import { CANCELLED, type VerdictInput, judge, OUT_OF_TIME } from '../core/decisions/verdict.js';
import { type Failure, messageOf } from '../core/errors.js';
import { isRetrying, toTranscript } from '../core/fold/transcript.js';
import { toScope } from '../core/scope.js';
import {
  type EntryOf,
  first,
  type Journal,
  type ModelCall,
  type ResolvedAgent,
} from '../core/stored/journal.js';
import { isObject } from '../core/text/json.js';
import { failureMessage } from '../core/text/text.js';
import { sumUsage, tokensOf } from '../core/usage.js';
import { backOffMs, untilAborted, type Watch, watched } from './context.js';
import { answerReader, gateFor } from './decide.js';
import type { Deployment } from './deployment.js';
import type { JournalPointer } from './journal-cache.js';
import { askModel } from './model/ask-model.js';
import type { Attempt, ModelRequest } from './model/stream-reply.js';
import { REPORT_PROMPT } from './prompts.js';
import { requestHash } from './request-hash.js';

export interface ModelStep extends JournalPointer {
  tokens_left: number;
}

/**
 * One attempt at one step. The reply is returned with the gate's decisions on its calls, so they are in
 * history before any call is dispatched. A fault worth another attempt is thrown, for Temporal to retry;
 * any other end is returned with the text so far.
 */
export async function callModel(
  deployment: Deployment,
  readJournal: () => Promise<Journal>,
  { step, tokens_left }: ModelStep,
): Promise<{ type: 'replied' } & ModelCall> {
  const journal = await readJournal();
  const resolved = first(journal, 'resolved');
  if (!resolved) throw new Error('A model call came before its agent was resolved.');
  const { agent } = resolved;
  const purpose = purposeOf(journal, agent, step);
  const prompt = purpose === 'report' ? REPORT_PROMPT : undefined;
  const request: ModelRequest = {
    messages: [...toTranscript(journal), ...(prompt ? [{ role: 'user' as const, text: prompt }] : [])],
    tools: agent.tools.map(({ name, description, input_schema }) => ({ name, description, input_schema })),
    tool_choice: purpose === 'work' ? 'auto' : 'none',
    settings: agent.settings,
  };
  const call = {
    type: 'replied' as const,
    step,
    clock: new Date().toISOString(),
    request_hash: requestHash(journal.request, { provider: agent.provider, model: agent.model, ...request }),
    tool_choice: request.tool_choice,
    prompt,
    attempts: activityInfo().attempt,
  };

  const { attempt, watch } = await watched(resolved.deadline, async (watch) => ({
    attempt: await tryModel(deployment, journal, agent, request, watch.signal),
    watch,
  }));
  if (attempt.kind !== 'reply') {
    const failure =
      attempt.kind === 'aborted'
        ? whyAborted(watch, Date.parse(call.clock))
        : giveUp(attempt, deployment, resolved);
    const verdict = { kind: 'failed' as const, failure };
    return { ...call, parts: attempt.parts, usage: sumUsage([]), finish_reason: 'broken_off', verdict };
  }
  const verdict = judge(attempt, {
    purpose,
    maxTurns: agent.limits.max_turns,
    budgetSpent: tokensOf(attempt.usage) >= tokens_left,
    decide: gateFor(journal, agent),
    readAnswer: answerReader(journal.request.result_schema),
  });
  return { ...call, parts: attempt.parts, usage: attempt.usage, finish_reason: attempt.finish, verdict };
}

/** An agent with no tools is withheld nothing on its last step, so what it says there is a whole answer. */
function purposeOf(journal: Journal, agent: ResolvedAgent, step: number): VerdictInput['purpose'] {
  if (isRetrying(journal)) return 'retry';
  return step >= agent.limits.max_turns && agent.tools.length > 0 ? 'report' : 'work';
}

async function tryModel(
  deployment: Deployment,
  { request: { scope, metadata } }: Journal,
  agent: ResolvedAgent,
  request: ModelRequest,
  signal: AbortSignal,
): Promise<Attempt> {
  try {
    const model = await untilAborted(signal, () =>
      deployment.model(agent.provider, agent.model, { scope: toScope(scope), metadata }),
    );
    return await askModel(model, request, {
      signal,
      silenceSeconds: deployment.limits.streamSilenceSeconds,
    });
  } catch (error) {
    if (signal.aborted) return { kind: 'aborted', parts: [], usage: sumUsage([]), repairs: [] };
    const retryable = isObject(error) && error.retryable === true;
    const message = `The provider "${agent.provider}" could not be set up: ${messageOf(error)}`;
    return {
      kind: 'fault',
      treatment: retryable ? 'passing' : 'lasting',
      message,
      parts: [],
      usage: sumUsage([]),
      repairs: [],
    };
  }
}

/** The deadline reads as the provider's fault when failures took more of the step's time than the attempt that it cut. */
function whyAborted(watch: Watch, began: number): Failure {
  if (watch.reason() === 'cancelled') return CANCELLED;
  const lastFault: unknown = activityInfo().heartbeatDetails;
  const lost = began - activityInfo().scheduledTimestampMs;
  if (typeof lastFault !== 'string' || lost < Date.now() - began) return OUT_OF_TIME;
  return {
    error_code: 'provider_error',
    error: `The provider kept failing until the deadline. ${lastFault}`,
  };
}

/** Gives the failure that a fault amounts to, or throws it to have the call tried again. */
function giveUp(
  fault: Extract<Attempt, { kind: 'fault' }>,
  deployment: Deployment,
  { deadline }: EntryOf<'resolved'>,
): Failure {
  const message = failureMessage(deployment.redact(fault.message));
  if (fault.treatment !== 'passing')
    return {
      error_code: fault.treatment === 'overflow' ? 'context_overflow' : 'provider_error',
      error: message,
    };
  heartbeat(message);
  const wait = Math.max(backOffMs(deployment.limits), fault.retryAfterMs ?? 0);
  // An attempt that begins at the deadline calls nobody, and only reports this fault.
  const nextRetryDelay = Math.ceil(Math.max(Math.min(wait, Date.parse(deadline) - Date.now() + 50), 1));
  throw ApplicationFailure.create({ message, type: 'provider_error', nextRetryDelay });
}
