import { describe, expect, it } from 'vitest';
import { withoutSignedReasoning } from '../../../src/core/context/signed-reasoning.js';
import type { ReplyPart } from '../../../src/core/stored/message.js';

const CALL: ReplyPart = { type: 'tool_call', call_id: 'c1', tool: 'Read', args_json: '{}' };
const reasoning = (provider_metadata: any): ReplyPart => ({
  type: 'reasoning',
  text: 'Hm.',
  provider_metadata,
});
const details = (detail: object) => ({
  chat_completions: { field: 'reasoning', reasoning_details: [detail] },
});

describe('withoutSignedReasoning', () => {
  it.each([
    { anthropic: { signature: 's' } },
    { anthropic: { redactedData: 'd' } },
    { bedrock: { signature: 's' } },
    { bedrock: { redactedContent: 'd' } },
    { openai: { itemId: 'rs_1', reasoningEncryptedContent: null } },
    { azure: { reasoningEncryptedContent: 'e' } },
    details({ type: 'reasoning.text', text: 'Hm.', signature: 's', format: 'anthropic-claude-v1' }),
    details({ type: 'reasoning.encrypted', data: 'e' }),
  ])('leaves out reasoning with %j', (metadata) => {
    expect(withoutSignedReasoning([reasoning(metadata), CALL])).toEqual([CALL]);
  });

  it.each([
    undefined,
    { chat_completions: { field: 'reasoning_content' } },
    { google: { thoughtSignature: 's' } },
    details({ type: 'reasoning.text', text: 'Hm.', signature: null }),
    details({ type: 'reasoning.encrypted', data: 'e', format: 'google-gemini-v1' }),
  ])('keeps reasoning with %j', (metadata) => {
    const parts = [reasoning(metadata), CALL];
    expect(withoutSignedReasoning(parts)).toBe(parts);
  });

  it('drops the item IDs that depend on the reasoning, and keeps other metadata', () => {
    const text = { type: 'text' as const, text: 'Done.' };
    const parts = [
      reasoning({ openai: { itemId: 'rs_1', reasoningEncryptedContent: 'e' } }),
      { ...text, provider_metadata: { openai: { itemId: 'msg_1', phase: 'final_answer' } } },
    ];
    expect(withoutSignedReasoning(parts)).toEqual([
      { ...text, provider_metadata: { openai: { phase: 'final_answer' } } },
    ]);
  });
});
