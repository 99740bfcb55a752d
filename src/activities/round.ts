/** What a step's reply and a summary have in common: asking the model, and recording that it was asked. */
import { type Context, contextOf } from '../core/context/context.js';
import { costOf } from '../core/cost.js';
import { messageOf } from '../core/errors.js';
import { discardedAttempt } from '../core/fold/state.js';
import { toScope } from '../core/scope.js';
import {
  type CallRecord,
  type Fact,
  type Journal,
  resolvedOf,
  type FailedAttempts,
  type Verdict,
} from '../core/stored/journal.js';
import { isObject } from '../core/text/json.js';
import { quote } from '../core/text/text.js';
import { sumUsage } from '../core/usage.js';
import { attemptNotes } from './attempt-notes.js';
import { untilAborted, type Watch } from './context.js';
import { attemptsBegun } from './hand-on.js';
import { type Answer, askModel } from './model/ask-model.js';
import type { ModelRequest } from './model/call-options.js';
import type { StreamOptions } from './model/stream-reply.js';
import { requestHash } from './request-hash.js';
import type { Services } from './services.js';

export type RoundFact = Extract<Fact, { type: 'replied' | 'compacted' }>;
export type Reply = Extract<Fact, { type: 'replied' }>;

export interface Round {
  services: Services;
  journal: Journal;
  context: Context;
  step: number;
  tokensLeft: number;
  /** `Infinity` with no cost budget. */
  usdLeft: number;
  /** When this attempt began, and its number among the attempts at the same call. */
  clock: string;
  attempts: number;
  deadline: string;
  /** How the earlier attempts at this call failed. */
  failed_attempts: FailedAttempts | undefined;
  watch: Watch;
}

export function beginRound(
  services: Services,
  journal: Journal,
  given: Pick<Round, 'step' | 'tokensLeft' | 'usdLeft' | 'deadline' | 'watch'>,
): Round {
  const discarded = discardedAttempt(journal);
  return {
    ...given,
    services,
    journal,
    context: contextOf(journal),
    clock: new Date().toISOString(),
    attempts: (discarded?.attempts ?? 0) + attemptsBegun() + 1,
    failed_attempts: attemptNotes().failed_attempts ?? discarded?.verdict.failed_attempts,
  };
}

export async function ask(
  round: Round,
  request: ModelRequest,
  onDraft?: StreamOptions['onDraft'],
): Promise<Answer> {
  const { journal, watch, failed_attempts } = round;
  const { deployment, rollout } = round.services;
  // The limit doubles after each silent attempt, or a model that reasons for a long time without output would
  // never finish.
  const silenceSeconds = deployment.limits.streamSilenceSeconds * 2 ** (failed_attempts?.silences ?? 0);
  const options = { signal: watch.signal, silenceSeconds, onDraft };
  const { provider, model: modelId, model_info } = resolvedOf(journal).agent;
  const { scope, metadata } = journal.request;
  try {
    const model = await untilAborted(options.signal, () =>
      deployment.model(provider, modelId, { scope: toScope(scope), metadata }),
    );
    const takesPictures = model_info?.images;
    return await askModel(model, request, { ...options, store: deployment.store, takesPictures });
  } catch (error) {
    const nothing = { parts: [], usage: sumUsage([]), repairs: [], warnings: [], sent: request };
    if (options.signal.aborted) return { kind: 'aborted', ...nothing };
    await rollout.leaveForNewerWorker(`the provider ${quote(provider)}`, (agents) =>
      agents.some((agent) => agent.provider === provider),
    );
    const treatment = isObject(error) && error.retryable === true ? 'passing' : 'lasting';
    const message = `The provider ${quote(provider)} could not be set up, so check its entry in the configuration: ${messageOf(error)}`;
    return { kind: 'fault', treatment, message, ...nothing };
  }
}

export function recordOf({ journal, clock, attempts }: Round, answer: Answer): CallRecord {
  const { agent } = resolvedOf(journal);
  return {
    clock,
    request_hash: requestHash(journal.request, agent, answer.sent),
    attempts,
    usage: answer.usage,
    cost_usd: costOf(answer.usage, agent.model_info),
    finish_reason: answer.kind === 'reply' ? answer.finish : 'broken_off',
  };
}

/** Builds the entry for an attempt. It has no `parts`, so it adds nothing to the transcript. */
export function toReply(round: Round, answer: Answer, verdict: Verdict): Reply {
  const isDiscarded = verdict.kind === 'discarded';
  return {
    type: 'replied',
    step: isDiscarded ? 0 : round.step,
    ...recordOf(round, answer),
    tool_choice: answer.sent.tool_choice,
    parts: [],
    verdict,
    ...(isDiscarded && { finish_reason: 'broken_off' }),
    ...((isDiscarded || (verdict.kind === 'retry' && verdict.reason)) && { format: 2 }),
  };
}
