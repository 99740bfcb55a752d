import type { Message, ReplyPart } from '../../../src/core/stored/message.js';
import { blocksIn, pieces, textIn, toolResult, type Wire } from './wire.js';

const STOP_REASONS = { stop: 'end_turn', tool_calls: 'tool_use', length: 'max_tokens' };
const ERROR_TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

function partOf(block: any): ReplyPart {
  if (block.type === 'text') return { type: 'text', text: block.text };
  if (block.type !== 'tool_use') return { type: 'reasoning', text: block.thinking ?? '' };
  return { type: 'tool_call', call_id: block.id, tool: block.name, args_json: JSON.stringify(block.input) };
}

function errorBody(status: number, message: string) {
  const type = ERROR_TYPES[status] ?? (status >= 500 ? 'api_error' : 'invalid_request_error');
  return { type: 'error', error: { type, message } };
}

/** The Messages API. */
export const anthropic: Wire = {
  path: /\/messages$/,
  namedEvents: true,

  read(body) {
    const messages: Message[] = body.system ? [{ role: 'system', text: textIn(body.system) }] : [];
    for (const { role, content } of body.messages) {
      if (role === 'assistant') {
        messages.push({ role, parts: content.map(partOf) });
        continue;
      }
      for (const block of content) {
        if (block.type === 'text') messages.push({ role: 'user', text: block.text });
        else if (block.type !== 'image') {
          messages.push(toolResult(messages, block.tool_use_id, textIn(block.content), block.is_error));
        }
      }
    }
    return {
      model: body.model,
      messages,
      images: body.messages
        .flatMap(({ content }: any) => content.flatMap((block: any) => [block, ...blocksIn(block.content)]))
        .filter((block: any) => block.type === 'image')
        .map(({ source }: any) => ({ mimeType: source.media_type, data: source.data })),
      tools: (body.tools ?? []).map((tool: any) => tool.name),
      toolChoice: body.tool_choice?.type === 'none' ? 'none' : 'auto',
    };
  },

  write({ model, step, reasoning, signature, text, calls, finish, usage }) {
    let blocks = 0;
    const block = (content_block: object, deltas: object[]): object[] => {
      const index = blocks++;
      return [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ];
    };
    const startUsage = {
      input_tokens: usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
      cache_read_input_tokens: usage.cache_read_tokens,
      cache_creation_input_tokens: usage.cache_write_tokens,
      output_tokens: 1,
    };
    const message = {
      id: `msg_${step}`,
      type: 'message',
      role: 'assistant',
      model,
      content: [],
      usage: startUsage,
    };
    const content: object[] = [{ type: 'message_start', message }, { type: 'ping' }];
    const ending: object[] = [];

    if (reasoning !== undefined) {
      const deltas = [
        { type: 'thinking_delta', thinking: reasoning },
        { type: 'signature_delta', signature },
      ];
      content.push(...block({ type: 'thinking', thinking: '' }, deltas));
    }
    if (text) {
      const deltas = pieces(text).map((piece) => ({ type: 'text_delta', text: piece }));
      content.push(...block({ type: 'text', text: '' }, deltas));
      ending.push(...content.splice(-1));
    }
    for (const { id, tool, args } of calls) {
      const deltas = pieces(args).map((partial_json) => ({ type: 'input_json_delta', partial_json }));
      ending.push(...block({ type: 'tool_use', id, name: tool, input: {} }, deltas));
    }
    ending.push(
      {
        type: 'message_delta',
        delta: { stop_reason: STOP_REASONS[finish], stop_sequence: null },
        usage: {
          output_tokens: usage.output_tokens,
          output_tokens_details: { thinking_tokens: usage.reasoning_tokens },
        },
      },
      { type: 'message_stop' },
    );
    return { content, ending };
  },

  errorBody,
  errorEvent: errorBody,
};
