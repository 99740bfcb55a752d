import type { Message, ReplyPart } from '../../../src/core/stored/message.js';
import { blocksIn, fromDataUrl, pieces, textIn, toolResult, type Wire } from './wire.js';

function partsOf(message: any): ReplyPart[] {
  return [
    ...(message.reasoning_content ? [{ type: 'reasoning', text: message.reasoning_content }] : []),
    ...(message.content ? [{ type: 'text', text: textIn(message.content) }] : []),
    ...(message.tool_calls ?? []).map((call: any) => ({
      type: 'tool_call',
      call_id: call.id,
      tool: call.function.name,
      args_json: call.function.arguments,
    })),
  ];
}

export const chatChunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });

export const USAGE_CHUNK = { choices: [], usage: { prompt_tokens: 12, completion_tokens: 3 } };

/** A whole stream in which each of `pieces` is one `tool_calls` delta. */
export function callEvents(pieces: object[], finish = 'tool_calls'): unknown[] {
  const chunks = pieces.map((piece) => chatChunk({ tool_calls: [piece] }));
  return [...chunks, chatChunk({}, finish), USAGE_CHUNK, '[DONE]'];
}

/** Chat Completions. */
export const openaiCompatible: Wire = {
  path: /\/chat\/completions$/,
  namedEvents: false,

  read(body) {
    const messages: Message[] = [];
    for (const message of body.messages) {
      const text = textIn(message.content);
      if (message.role === 'assistant') messages.push({ role: 'assistant', parts: partsOf(message) });
      else if (message.role === 'tool') messages.push(toolResult(messages, message.tool_call_id, text));
      else messages.push({ role: message.role === 'user' ? 'user' : 'system', text });
    }
    return {
      model: body.model,
      messages,
      images: body.messages
        .filter((message: any) => message.role === 'user')
        .flatMap((message: any) => blocksIn(message.content))
        .filter((block: any) => block.type === 'image_url')
        .map((block: any) => fromDataUrl(block.image_url.url)),
      tools: (body.tools ?? []).map((tool: any) => tool.function.name),
      toolChoice: body.tool_choice === 'none' ? 'none' : 'auto',
    };
  },

  write({ model, step, reasoning, text, calls, finish, usage }) {
    const base = { id: `chatcmpl-${step}`, object: 'chat.completion.chunk', created: 1, model };
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      ...base,
      choices: [{ index: 0, delta, finish_reason }],
    });
    return {
      content: [
        chunk({ role: 'assistant', content: '', reasoning_content: reasoning }),
        ...pieces(text).map((content) => chunk({ content })),
      ],
      ending: [
        ...calls.flatMap(({ id, tool, args }, index) => [
          chunk({ tool_calls: [{ index, id, type: 'function', function: { name: tool, arguments: '' } }] }),
          ...pieces(args).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] })),
        ]),
        chunk({}, finish),
        {
          ...base,
          choices: [],
          usage: {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.input_tokens + usage.output_tokens,
            prompt_tokens_details: { cached_tokens: usage.cache_read_tokens },
            completion_tokens_details: { reasoning_tokens: usage.reasoning_tokens },
          },
        },
        '[DONE]',
      ],
    };
  },

  errorBody: (status, message) => ({
    error: {
      message,
      type: status >= 500 ? 'server_error' : 'invalid_request_error',
      param: null,
      code: null,
    },
  }),
  errorEvent: (status, message) => ({ error: { message, code: status } }),
};
