import type { Failure, FailureCode } from '../errors.js';
import type { Decision, Verdict } from '../stored/journal.js';
import { callsOf, type ReplyPart, textOf, type ToolCallPart } from '../stored/message.js';
import type { Json } from '../text/json.js';

export interface WholeReply {
  parts: ReplyPart[];
  finish: 'stop' | 'tool_calls' | 'length' | 'context_overflow' | 'filtered' | 'other';
  raw_finish: string;
}

export interface VerdictInput {
  /** `report` is the forced last step; `retry` is the one more try at a structured answer. */
  purpose: 'work' | 'report' | 'retry';
  maxTurns: number;
  budgetSpent: boolean;
  decide(calls: ToolCallPart[]): Decision[];
  /** Present when there is a `result_schema`. */
  readAnswer?: (text: string) => { structured: Json } | { violations: string[] };
}

export const outOfSteps = (maxTurns: number): Failure => ({
  error_code: 'max_steps',
  error: `The agent used all ${maxTurns} of its steps. The result is what it had so far; continue it to go on.`,
});

export const OUT_OF_TOKENS: Failure = {
  error_code: 'budget_exceeded',
  error: 'The token budget is spent. The work so far is kept; continue it with a new budget to go on.',
};

export const OUT_OF_TIME: Failure = {
  error_code: 'timeout',
  error: 'The time allowed ran out. The work so far is kept; continue it to go on.',
};

export const CANCELLED: Failure = { error_code: 'cancelled', error: 'The delegation was cancelled.' };

/** What follows from a whole reply. Only a whole, non-empty, conforming answer is an answer. */
export function judge(reply: WholeReply, input: VerdictInput): Verdict {
  const { purpose, maxTurns, budgetSpent, readAnswer } = input;
  if (purpose === 'report') return { kind: 'failed', failure: outOfSteps(maxTurns) };
  const cutShort = whyCutShort(reply);
  if (cutShort) return cutShort;

  const calls = callsOf(reply.parts);
  if (calls.length > 0 && purpose === 'work') {
    // With no tokens left to read their results, calls would have effects that nobody reports.
    if (budgetSpent) return { kind: 'failed', failure: OUT_OF_TOKENS };
    return { kind: 'calls', decisions: input.decide(calls) };
  }

  const text = textOf(reply.parts);
  if (purpose === 'work' && text.trim() === '') {
    return failed('no_answer', 'The agent stopped without an answer.');
  }
  if (!readAnswer) return { kind: 'answer', structured: null };

  const answer = readAnswer(text);
  if ('structured' in answer) return { kind: 'answer', structured: answer.structured };
  if (purpose === 'retry') {
    const violations = answer.violations.join('; ');
    return failed(
      'schema_mismatch',
      `The answer does not match result_schema, after one more try: ${violations}`,
    );
  }
  const violations = answer.violations.map((violation) => `- ${violation}`).join('\n');
  return {
    kind: 'retry',
    prompt: `Your answer does not match the required schema:\n${violations}\nReply with the corrected JSON only.`,
  };
}

function whyCutShort({ finish, raw_finish }: WholeReply): Verdict | undefined {
  switch (finish) {
    case 'stop':
    case 'tool_calls':
      return undefined;
    case 'length':
      return failed('truncated', 'The reply was cut off at the output limit. Ask for less, or for a file.');
    case 'context_overflow':
      return failed('context_overflow', 'The transcript outgrew the model’s context window. Split the task.');
    case 'filtered':
    case 'other':
      return failed(
        'provider_error',
        `The provider stopped the reply early, with the reason "${raw_finish}".`,
      );
  }
}

function failed(error_code: FailureCode, error: string): Verdict {
  return { kind: 'failed', failure: { error_code, error } };
}
