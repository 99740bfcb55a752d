import { type CompactionPlan, toCompaction } from '../core/context/compact.js';
import { readSummary } from '../core/context/summary.js';
import type { ContextState } from '../core/stored/context-state.js';
import { type CallRecord, resolvedOf } from '../core/stored/journal.js';
import { textOf } from '../core/stored/message.js';
import { judgeBroken } from './broken-attempt.js';
import type { ModelRequest } from './model/call-options.js';
import { ask, recordOf, type Round, type RoundFact, toReply } from './round.js';
import { ifOverflowed, ifUnaffordable } from './too-large.js';

const NO_SUMMARY =
  'Earlier steps were left out to fit the context window, and the model wrote no summary of them. Check the answer, or use a model with a larger window.';

/** Makes one change to the context. A summary is a model call like any other, with the same faults and retries. */
export async function compact(round: Round, plan: CompactionPlan): Promise<RoundFact[]> {
  const { journal, context, step } = round;
  const compacted = (
    changes: Partial<ContextState>,
    more?: { call?: CallRecord; warnings?: string[] },
  ): RoundFact[] => [
    { type: 'compacted', format: 2, step, ...toCompaction(journal, context, plan, changes), ...more },
  ];
  if (plan.method !== 'summary') return compacted(plan.changes);
  const summarized = (text: string, call?: CallRecord): RoundFact[] => {
    const { summary, written } = readSummary(text, context, plan);
    return compacted({ ...plan.changes, summary }, { call, warnings: written ? undefined : [NO_SUMMARY] });
  };
  if (!plan.request) return summarized('');

  const { settings } = resolvedOf(journal).agent;
  const request: ModelRequest = { messages: plan.request, tools: [], tool_choice: 'none', settings };
  const unaffordable = ifUnaffordable(round, request);
  if (unaffordable) return unaffordable;
  const answer = await ask(round, request);
  if (answer.kind === 'reply') return summarized(textOf(answer.parts), recordOf(round, answer));
  return ifOverflowed(round, request, answer) ?? [toReply(round, answer, judgeBroken(answer, round))];
}
