import { describe, expect, it } from 'vitest';
import { OUT_OF_TOKENS } from '../../../src/core/decisions/failures.js';
import { judge, mayAskAgain } from '../../../src/core/decisions/verdict.js';

const call = { type: 'tool_call', call_id: 'c1', tool: 'ship', args_json: '{}' };
const says = (text: string, finish = 'stop') => ({
  parts: [{ type: 'text', text }],
  finish,
  raw_finish: finish,
});
const calls = (finish = 'tool_calls') => ({ parts: [call], finish, raw_finish: finish });
const MARKUP = '<tool_call>{"name": "ship", "arguments": {}}</tool_call>';
const BARE = '{"name": "ship", "arguments": {}}';
const INPUT = {
  purpose: 'work',
  maxTurns: 5,
  budgetSpent: undefined,
  tools: ['ship'],
  mayAskAgain: true,
  decide: (all: unknown[]) => all.map(() => ({ gate: 'allowed', taints: false })),
};
const conforms = { readAnswer: () => ({ structured: 1 }) };
const strays = { readAnswer: () => ({ violations: ['$ must be number'] }) };
const failed = (error_code: string) => ({ kind: 'failed', failure: { error_code } });
const asText = { kind: 'retry', reason: 'call_as_text' };

describe('judge', () => {
  it.each<[string, object, object, object]>([
    ['text is an answer', says('Done.'), {}, { kind: 'answer', structured: null }],
    [
      'an answer stands although it spent the budget',
      says('Done.'),
      { budgetSpent: OUT_OF_TOKENS },
      { kind: 'answer' },
    ],
    ['blank text is none', says(' \n'), {}, failed('no_answer')],
    ['nor is reasoning alone', says('<think>Hm.</think>'), {}, failed('no_answer')],
    ['calls go to the gate', calls(), {}, { kind: 'calls', decisions: [{ gate: 'allowed' }] }],
    [
      'but not when nobody could read their results',
      calls(),
      { budgetSpent: OUT_OF_TOKENS },
      failed('budget_exceeded'),
    ],
    ['the last step’s report is no answer', says('So far.'), { purpose: 'report' }, failed('max_steps')],
    ['cut-off text is truncated', says('The fir', 'length'), {}, failed('truncated')],
    ['a cut-off call is not run', calls('length'), {}, { kind: 'calls', decisions: [{ gate: 'not_run' }] }],
    ['and in the end is truncated', calls('length'), { mayAskAgain: false }, failed('truncated')],
    ['a call as text is asked for again', says(MARKUP), {}, asText],
    ['cut off, too', says(MARKUP.slice(0, 30), 'length'), {}, asText],
    ['and in the end is no answer', says(MARKUP), { mayAskAgain: false }, failed('no_answer')],
    [
      'a real call beside one as text runs',
      { ...calls(), parts: [...says(MARKUP).parts, call] },
      {},
      { kind: 'calls' },
    ],
    ['JSON that conforms is an answer', says(BARE), conforms, { kind: 'answer', structured: 1 }],
    ['but not inside a call’s markup', says(MARKUP), conforms, asText],
    ['JSON that does not is a call as text', says(BARE), strays, asText],
    [
      'a mismatch gets one more try',
      says('x'),
      strays,
      { kind: 'retry', prompt: expect.stringContaining('number') },
    ],
    ['and only one', says('x'), { ...strays, purpose: 'retry' }, failed('schema_mismatch')],
    ['calls are not run on that try', calls(), { ...strays, purpose: 'retry' }, failed('schema_mismatch')],
    ['a full window is an overflow', says('So', 'context_overflow'), {}, failed('context_overflow')],
    ['a filter is the provider’s doing', says('So', 'filtered'), {}, failed('provider_error')],
    ['and so is an unknown reason', calls('other'), {}, failed('provider_error')],
  ])('%s', (_, reply, input, verdict) => {
    expect(judge(reply as any, { ...INPUT, ...input } as any)).toMatchObject(verdict);
  });
});

it('asks again twice in a row at most, for either kind of unreadable call', () => {
  const kinds = {
    text: { verdict: asText, finish_reason: 'stop' },
    cut: { verdict: { kind: 'calls' }, finish_reason: 'length' },
    good: { verdict: { kind: 'calls' }, finish_reason: 'tool_calls' },
    schema: { verdict: { kind: 'retry' }, finish_reason: 'stop' },
  };
  const after = (...names: string[]) => mayAskAgain(names.map((name) => kinds[name]));
  expect([after(), after('text'), after('text', 'good', 'cut'), after('schema', 'text')]).not.toContain(
    false,
  );
  expect([after('text', 'text'), after('good', 'cut', 'text'), after('cut', 'cut')]).not.toContain(true);
});
