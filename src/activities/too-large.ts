/** Requests that are too large for the model's window, or for the budget. Each function returns nothing for one that is not. */
import { learnWindow } from '../core/context/compact.js';
import { isRoundSize, type Overflow, windowIfFilled } from '../core/context/learn-window.js';
import { likelyTokens } from '../core/context/tokens.js';
import { costOfInput } from '../core/cost.js';
import { keptReplies } from '../core/fold/state.js';
import { type Compaction, resolvedOf } from '../core/stored/journal.js';
import { sumUsage, tokensOf } from '../core/usage.js';
import type { Answer } from './model/ask-model.js';
import type { ModelRequest } from './model/call-options.js';
import { type Round, type RoundFact, toReply } from './round.js';

/** The size of a request is only an estimate, so it must be well over the budget to be held back. */
const TIMES_THE_BUDGET = 3;

/** A budget is checked between calls, so without this a first request of any size would be paid for. */
export function ifUnaffordable(round: Round, request: ModelRequest): RoundFact[] | undefined {
  if (keptReplies(round.journal).length > 0) return undefined;
  const error = whyUnaffordable(round, likelyTokens(request.messages));
  if (error === undefined) return undefined;
  const unsent: Answer = {
    kind: 'aborted',
    parts: [],
    usage: sumUsage([]),
    repairs: [],
    warnings: [],
    sent: request,
  };
  const verdict = { kind: 'failed', failure: { error_code: 'budget_exceeded', error } } as const;
  return [{ ...toReply(round, unsent, verdict), attempts: 0 }];
}

function whyUnaffordable({ journal, tokensLeft, usdLeft }: Round, tokens: number): string | undefined {
  if (tokens >= TIMES_THE_BUDGET * tokensLeft) {
    return `The first request would take about ${tokens} tokens, and the budget has ${tokensLeft}, so it was not sent. Raise the token budget, or shorten the task.`;
  }
  const usd = costOfInput(tokens, resolvedOf(journal).agent.model_info);
  if (usd < TIMES_THE_BUDGET * usdLeft) return undefined;
  return `The first request would cost about $${usd.toPrecision(2)}, and the budget has $${usdLeft.toPrecision(2)}, so it was not sent. Raise the cost budget, or shorten the task.`;
}

/** Discards a request that the server refused for its size, or a reply that ran out of window, if a smaller one can follow. */
export function ifOverflowed(round: Round, request: ModelRequest, answer: Answer): RoundFact[] | undefined {
  const overflow = overflowOf(round, answer);
  const learnt = overflow && learnWindow(round.journal, round.context, request.messages, overflow);
  return learnt && discardFor(round, answer, { ...learnt, method: 'overflow' });
}

/** Discards a reply to a request that the server silently cut, because the model may not have seen its task. */
export function onDroppedInput(
  round: Round,
  request: ModelRequest,
  answer: Answer,
  windowTokens: number,
): RoundFact[] | undefined {
  const learnt = learnWindow(round.journal, round.context, request.messages, { windowTokens });
  const warning = droppedInputWarning(windowTokens);
  if (learnt) return discardFor(round, answer, { ...learnt, method: 'dropped_input' }, [warning]);
  // Fail the run only if the count equals a common window size. Any other count may simply be wrong.
  if (!isRoundSize(answer.usage.input_tokens)) return undefined;
  const failure = { error_code: 'context_overflow', error: warning } as const;
  return [toReply(round, answer, { kind: 'failed', failure })];
}

export function droppedInputWarning(window: number): string {
  return (
    `The model’s server silently dropped input past about ${window} tokens. Raise its context window ` +
    '(for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768), and give the size as contextWindow under modelInfo.'
  );
}

function overflowOf({ journal }: Round, answer: Answer): Overflow | undefined {
  if (answer.kind !== 'reply') {
    return answer.kind === 'fault' && answer.treatment === 'overflow' ? answer : undefined;
  }
  if (answer.finish === 'context_overflow') return { windowTokens: tokensOf(answer.usage) || undefined };
  const windowTokens = answer.finish === 'length' ? windowIfFilled(journal, answer.usage) : undefined;
  return windowTokens === undefined ? undefined : { windowTokens };
}

/**
 * The compaction comes first. A 0.1 workflow expects a reply there, so its task fails and a newer worker takes it.
 */
function discardFor(
  round: Round,
  answer: Answer,
  learnt: Omit<Compaction, 'step'>,
  warnings?: string[],
): RoundFact[] {
  const cause = 'The request was larger than the model’s context window.';
  const failed_attempts = { cause, since: round.clock, bad_generations: 0, silences: 0 };
  return [
    { type: 'compacted', format: 2, step: round.step, ...learnt, warnings },
    toReply(round, answer, { kind: 'discarded', wait_ms: 0, failed_attempts }),
  ];
}
