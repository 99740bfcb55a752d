import type { Message, ReplyPart } from '../../../src/core/stored/message.js';
import { openaiCompatible } from './openai-compatible.js';
import { blocksIn, fromDataUrl, pieces, textIn, toolResult, type Wire } from './wire.js';

const ERROR_CODES: Record<number, string> = { 400: 'invalid_prompt', 429: 'rate_limit_exceeded' };

function partOf(item: any): ReplyPart | undefined {
  if (item.type === 'reasoning') return { type: 'reasoning', text: textIn(item.summary) };
  if (item.role === 'assistant') return { type: 'text', text: textIn(item.content) };
  if (item.type !== 'function_call') return undefined;
  return { type: 'tool_call', call_id: item.call_id, tool: item.name, args_json: item.arguments };
}

/** The Responses API. */
export const openai: Wire = {
  path: /\/responses$/,
  namedEvents: true,

  read(body) {
    const messages: Message[] = [];
    for (const item of body.input) {
      const part = partOf(item);
      const last = messages.at(-1);
      if (item.type === 'item_reference') throw new Error(`Item ${item.id} is not stored here.`);
      if (part && last?.role === 'assistant') last.parts.push(part);
      else if (part) messages.push({ role: 'assistant', parts: [part] });
      else if (item.call_id) messages.push(toolResult(messages, item.call_id, textIn(item.output)));
      else messages.push({ role: item.role === 'user' ? 'user' : 'system', text: textIn(item.content) });
    }
    return {
      model: body.model,
      messages,
      images: body.input
        .flatMap((item: any) => blocksIn(item.output ?? item.content))
        .filter((block: any) => block.type === 'input_image')
        .map((block: any) => fromDataUrl(block.image_url)),
      tools: (body.tools ?? []).map((tool: any) => tool.name),
      toolChoice: body.tool_choice === 'none' ? 'none' : 'auto',
    };
  },

  write({ model, step, reasoning, signature, text, calls, finish, usage }) {
    const response = { id: `resp_${step}`, object: 'response', created_at: 1, model };
    const content: object[] = [{ type: 'response.created', response }];
    const ending: object[] = [];
    let output_index = 0;

    if (reasoning !== undefined) {
      const item = { type: 'reasoning', id: `rs_${step}`, summary: [] };
      const at = { item_id: item.id, output_index, summary_index: 0 };
      content.push(
        { type: 'response.output_item.added', output_index, item },
        { type: 'response.reasoning_summary_part.added', ...at },
        { type: 'response.reasoning_summary_text.delta', ...at, delta: reasoning },
        { type: 'response.reasoning_summary_part.done', ...at },
        { type: 'response.output_item.done', output_index, item: { ...item, encrypted_content: signature } },
      );
      output_index++;
    }
    if (text) {
      const item = { type: 'message', id: `msg_${step}`, role: 'assistant' };
      const at = { item_id: item.id, output_index, content_index: 0 };
      content.push(
        { type: 'response.output_item.added', output_index, item },
        ...pieces(text).map((delta) => ({ type: 'response.output_text.delta', ...at, delta })),
      );
      ending.push({ type: 'response.output_item.done', output_index, item });
      output_index++;
    }
    for (const { id, tool, args } of calls) {
      const item = { type: 'function_call', id: `fc_${step}_${output_index}`, call_id: id, name: tool };
      const at = { item_id: item.id, output_index };
      ending.push(
        { type: 'response.output_item.added', output_index, item: { ...item, arguments: '' } },
        ...pieces(args).map((delta) => ({ type: 'response.function_call_arguments.delta', ...at, delta })),
        {
          type: 'response.output_item.done',
          output_index,
          item: { ...item, arguments: args, status: 'completed' },
        },
      );
      output_index++;
    }
    ending.push({
      type: finish === 'length' ? 'response.incomplete' : 'response.completed',
      response: {
        ...response,
        incomplete_details: finish === 'length' ? { reason: 'max_output_tokens' } : null,
        usage: {
          input_tokens: usage.input_tokens,
          input_tokens_details: { cached_tokens: usage.cache_read_tokens },
          output_tokens: usage.output_tokens,
          output_tokens_details: { reasoning_tokens: usage.reasoning_tokens },
          total_tokens: usage.input_tokens + usage.output_tokens,
        },
      },
    });
    return { content, ending };
  },

  errorBody: openaiCompatible.errorBody,
  errorEvent: (status, message) => ({
    type: 'error',
    sequence_number: 1,
    code: ERROR_CODES[status] ?? 'server_error',
    message,
    param: null,
  }),
};
