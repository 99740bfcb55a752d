// Reads a recorded stream without the package or any SDK, so that it is independent evidence.
import { createParser } from 'eventsource-parser';

/** What one event says, in each wire format. No event has the fields of two formats. */
const FORMATS = {
  chatCompletions: ({ choices, usage }) => ({
    text: choices?.[0]?.delta?.content,
    tools: choices?.[0]?.delta?.tool_calls?.map((call) => call.function?.name),
    finish: choices?.[0]?.finish_reason,
    usage: usage?.prompt_tokens && {
      input_tokens: usage.prompt_tokens,
      output_tokens: usage.completion_tokens,
    },
  }),
  anthropic: ({ delta, content_block }) => ({
    text: delta?.text,
    tools: [content_block?.name],
    finish: delta?.stop_reason,
  }),
  responses: ({ type, delta, item, response }) => ({
    text: type === 'response.output_text.delta' && delta,
    tools: [type === 'response.output_item.added' && item.name],
    finish: type === 'response.completed' ? 'stop' : response?.incomplete_details?.reason,
  }),
  google: ({ candidates }) => ({
    text: candidates?.[0]?.content?.parts?.map((part) => (part.thought ? '' : part.text)).join(''),
    tools: candidates?.[0]?.content?.parts?.map((part) => part.functionCall?.name),
    finish: candidates?.[0]?.finishReason,
  }),
};

/** `{ text, tools, cutOff, usage }`, or `undefined` if the stream never finished. Only Chat Completions gives `usage`. */
export function readReply(stream) {
  const events = [];
  createParser({ onEvent: ({ data }) => data !== '[DONE]' && events.push(JSON.parse(data)) }).feed(stream);
  const pieces = events.flatMap((event) => Object.values(FORMATS).map((read) => read(event)));
  const all = (field) => pieces.flatMap((piece) => piece[field]).filter(Boolean);
  const finish = all('finish').at(-1);
  if (!finish) return undefined;
  return {
    text: all('text')
      .join('')
      .replace(/^\s*<think>.*?<\/think>/s, '')
      .trim(),
    tools: all('tools'),
    cutOff: /^(length|max_(output_)?tokens)$/i.test(finish),
    usage: all('usage').at(-1),
  };
}
