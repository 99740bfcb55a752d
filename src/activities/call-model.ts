import { judge, mayAskAgain, type VerdictInput } from '../core/decisions/verdict.js';
import { messageOf } from '../core/errors.js';
import { deadlineOf, discardedAttempt, modelCallsOf } from '../core/fold/state.js';
import { toScope } from '../core/scope.js';
import { type Fact, type Journal, last, resolvedOf } from '../core/stored/journal.js';
import { textOf } from '../core/stored/message.js';
import { isObject } from '../core/text/json.js';
import { quote } from '../core/text/text.js';
import { sumUsage, tokensOf } from '../core/usage.js';
import { addNotes, attemptNotes } from './attempt-notes.js';
import { judgeBroken } from './broken-attempt.js';
import { untilAborted, watched } from './context.js';
import { decidersFor } from './decide.js';
import { attemptsBegun } from './hand-on.js';
import type { JournalPointer } from './journal-cache.js';
import { type Answer, askModel } from './model/ask-model.js';
import type { ModelRequest } from './model/call-options.js';
import { planStep } from './plan-step.js';
import { requestHash } from './request-hash.js';
import type { Services } from './services.js';

export interface ModelStep extends JournalPointer {
  step: number;
  tokens_left: number;
}

type Reply = Extract<Fact, { type: 'replied' }>;

/** A shorter wait for the first slot is not worth moving the deadline for. */
const NOTICEABLE_WAIT_MS = 1000;

/**
 * One attempt at one step. The reply is returned with the gate's decisions on its calls, so they are in
 * history before any call is dispatched. Any other end is returned with the text so far, or thrown to be retried.
 */
export async function callModel(
  services: Services,
  readJournal: () => Promise<Journal>,
  { step, tokens_left }: ModelStep,
): Promise<Reply> {
  const journal = await readJournal();
  const { agent } = resolvedOf(journal);
  const { purpose, prompt, request, warnings } = planStep(journal, step);
  const moved = movedDeadline(journal);
  const discarded = discardedAttempt(journal);
  const state = {
    clock: new Date().toISOString(),
    attempts: (discarded?.attempts ?? 0) + attemptsBegun() + 1,
    deadline: moved ?? deadlineOf(journal),
    setbacks: attemptNotes().setbacks ?? discarded?.verdict.setbacks,
  };

  // A model that thinks in silence for longer than the limit would otherwise never finish.
  const silenceSeconds =
    services.deployment.limits.streamSilenceSeconds * 2 ** (state.setbacks?.silences ?? 0);
  const { answer, watch } = await watched(state.deadline, async (watch) => {
    const answer = await tryModel(services, journal, request, { signal: watch.signal, silenceSeconds });
    return { answer: await withDeciders(journal, answer, purpose, watch.signal), watch };
  });
  const verdict =
    answer.kind === 'reply'
      ? judge(answer, {
          purpose,
          maxTurns: agent.limits.max_turns,
          budgetSpent: tokensOf(answer.usage) >= tokens_left,
          tools: agent.tools.map(({ name }) => name),
          mayAskAgain:
            step < agent.limits.max_turns &&
            mayAskAgain(modelCallsOf(journal).filter((call) => call.step < step)),
          ...answer.deciders,
        })
      : judgeBroken(answer, { ...state, watch }, services.deployment);

  const allWarnings = [...warnings, ...answer.warnings];
  const needsFormat2 =
    moved ?? (verdict.kind === 'discarded' || (verdict.kind === 'retry' && verdict.reason));
  return {
    type: 'replied',
    step,
    clock: state.clock,
    request_hash: requestHash(journal.request, agent, answer.sent),
    tool_choice: request.tool_choice,
    attempts: state.attempts,
    usage: answer.usage,
    finish_reason: answer.kind === 'reply' ? answer.finish : 'broken_off',
    verdict,
    ...(verdict.kind === 'discarded' ? { parts: [] } : { prompt, parts: answer.parts }),
    ...(allWarnings.length > 0 && { warnings: allWarnings }),
    ...(moved && { deadline: moved }),
    ...(needsFormat2 && { format: 2 }),
  };
}

/** The time that a run waited for its first slot does not count against it. A parent's deadline still does. */
function movedDeadline(journal: Journal): string | undefined {
  if (last(journal, 'replied')) return undefined;
  const { at, deadline } = resolvedOf(journal);
  const { waited_ms = Date.now() - Date.parse(at) } = attemptNotes();
  addNotes({ waited_ms });
  if (waited_ms < NOTICEABLE_WAIT_MS) return undefined;
  const { parent } = journal.request;
  const latest = parent ? Date.parse(parent.deadline) : Infinity;
  return new Date(Math.min(Date.parse(deadline) + waited_ms, latest)).toISOString();
}

/** A reply whose checks are stopped before they finish counts as an aborted attempt, with its text and usage. */
async function withDeciders(
  journal: Journal,
  answer: Answer,
  purpose: VerdictInput['purpose'],
  signal: AbortSignal,
) {
  if (answer.kind !== 'reply') return answer;
  try {
    return { ...answer, deciders: await decidersFor(journal, answer.parts, purpose, signal) };
  } catch (error) {
    if (!signal.aborted) throw error;
    const text = textOf(answer.parts);
    return { ...answer, kind: 'aborted' as const, parts: text ? [{ type: 'text' as const, text }] : [] };
  }
}

async function tryModel(
  { deployment, rollout }: Services,
  journal: Journal,
  request: ModelRequest,
  options: { signal: AbortSignal; silenceSeconds: number },
): Promise<Answer> {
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
    const message = `The provider ${quote(provider)} could not be set up: ${messageOf(error)}`;
    return { kind: 'fault', treatment, message, ...nothing };
  }
}
