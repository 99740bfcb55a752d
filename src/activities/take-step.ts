import { windowIfDropped } from '../core/context/learn-window.js';
import { costOf } from '../core/cost.js';
import { OUT_OF_MONEY, OUT_OF_TOKENS } from '../core/decisions/failures.js';
import { judge, mayAskAgain } from '../core/decisions/verdict.js';
import type { Failure } from '../core/errors.js';
import { draftPreview, type PreviewLabel, previewLabel } from '../core/fold/preview.js';
import { keptReplies } from '../core/fold/state.js';
import { resolvedOf, type Verdict } from '../core/stored/journal.js';
import { type ReplyPart, textOf } from '../core/stored/message.js';
import { tokensOf } from '../core/usage.js';
import { showPreview } from './attempt-notes.js';
import { judgeBroken } from './broken-attempt.js';
import { decidersFor } from './decide.js';
import type { Answer } from './model/ask-model.js';
import { wireName } from './model/wire-name.js';
import { planStep, type StepPlan } from './plan-step.js';
import { ask, type Round, type RoundFact, toReply } from './round.js';
import { droppedInputWarning, ifOverflowed, ifUnaffordable, onDroppedInput } from './too-large.js';

/**
 * One attempt at a step's reply. It is returned with the gate's decisions on its calls, so they are in history
 * before any call is dispatched. Any other end is returned with the text so far, or thrown to be retried.
 */
export async function takeStep(round: Round): Promise<RoundFact[]> {
  const plan = planStep(round);
  const { request, prompt, notice } = plan;
  const unaffordable = ifUnaffordable(round, request);
  if (unaffordable) return unaffordable;

  const answer = await ask(round, request, (read) => {
    const { journal, step, attempts } = round;
    let label: PreviewLabel | undefined;
    showPreview(() => draftPreview((label ??= previewLabel(journal, step, attempts)), read()));
  });
  const droppedAt =
    answer.kind === 'reply' ? windowIfDropped(round.journal, request.messages, answer.usage) : undefined;
  const tooLarge =
    droppedAt === undefined
      ? ifOverflowed(round, request, answer)
      : onDroppedInput(round, request, answer, droppedAt);
  if (tooLarge) return tooLarge;

  const { verdict, parts } = await judgeAnswer(round, plan, answer);
  const reply = toReply(round, answer, verdict);
  if (verdict.kind === 'discarded') return [reply];
  const warnings = [
    ...plan.warnings,
    ...answer.warnings,
    ...(droppedAt === undefined ? [] : [droppedInputWarning(droppedAt)]),
    ...(verdict.kind === 'answer' ? plan.warningsIfAnswered : []),
  ];
  return [{ ...reply, prompt, notice, parts, ...(warnings.length > 0 && { warnings }) }];
}

async function judgeAnswer(
  round: Round,
  { purpose }: StepPlan,
  answer: Answer,
): Promise<{ verdict: Verdict; parts: ReplyPart[] }> {
  if (answer.kind !== 'reply') return { verdict: judgeBroken(answer, round), parts: answer.parts };
  const { journal, step, watch } = round;
  const { limits, tools } = resolvedOf(journal).agent;
  try {
    const verdict = judge(answer, {
      purpose,
      maxTurns: limits.max_turns,
      budgetSpent: budgetSpentBy(answer, round),
      tools: tools.flatMap(({ name }) => [name, wireName(name)]),
      mayAskAgain: step < limits.max_turns && mayAskAgain(keptReplies(journal)),
      ...(await decidersFor(journal, answer.parts, purpose, watch.signal)),
    });
    return { verdict, parts: answer.parts };
  } catch (error) {
    if (!watch.signal.aborted) throw error;
    // A reply whose checks are stopped before they finish counts as an aborted attempt, with its text and usage.
    const text = textOf(answer.parts);
    return {
      verdict: judgeBroken({ ...answer, kind: 'aborted' }, round),
      parts: text ? [{ type: 'text', text }] : [],
    };
  }
}

function budgetSpentBy({ usage }: Answer, { journal, tokensLeft, usdLeft }: Round): Failure | undefined {
  if (tokensOf(usage) >= tokensLeft) return OUT_OF_TOKENS;
  return (costOf(usage, resolvedOf(journal).agent.model_info) ?? 0) >= usdLeft ? OUT_OF_MONEY : undefined;
}
