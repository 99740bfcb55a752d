/** The requests and replies of a scripted model. These types are public, so they use no types of other packages. */
import type { Message } from '../core/stored/message.js';

export interface ScriptedRequest {
  model: string;
  /** One more than the assistant messages so far, so a retry on any worker has the same step. */
  step: number;
  system: string;
  /** The first user message. */
  task: string;
  messages: Message[];
  /** The names of the tools on offer. */
  tools: string[];
  /** The results since the last assistant message, in call order. */
  toolResults: { tool: string; text: string; isError: boolean }[];
  /** Every picture that the model is shown, oldest first, as base64. Absent when there are none. */
  images?: { mimeType: string; data: string }[];
  toolChoice: 'auto' | 'none';
  signal: AbortSignal;
}

interface ScriptedUsage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  reasoning_tokens: number;
}

export type ScriptedReply =
  | string
  | {
      text?: string;
      /** `args` that are a string are sent as written, so they need not be JSON. */
      calls?: { tool: string; args?: unknown; id?: string }[];
      /** Input and output default to a token for every four characters. */
      usage?: Partial<ScriptedUsage>;
      finish?: 'length';
    };

/** Replies by step, or a function of the request. */
export type Script = ScriptedReply[] | ((request: ScriptedRequest) => ScriptedReply | Promise<ScriptedReply>);

/** A reply with every default filled in. */
export interface FullReply {
  text: string;
  calls: { tool: string; args: string; id: string }[];
  usage: ScriptedUsage;
  finish: 'stop' | 'tool_calls' | 'length';
}

export function describeRequest(
  request: Pick<ScriptedRequest, 'model' | 'messages' | 'images' | 'tools' | 'toolChoice'>,
): Omit<ScriptedRequest, 'signal'> {
  const { images = [], ...rest } = request;
  const { messages } = request;
  const textsOf = (role: 'system' | 'user') =>
    messages.flatMap((message) => (message.role === role ? [message.text] : []));
  return {
    ...rest,
    ...(images.length > 0 && { images }),
    step: 1 + messages.filter(({ role }) => role === 'assistant').length,
    system: textsOf('system').join('\n\n'),
    task: textsOf('user')[0] ?? '',
    toolResults: messages
      .slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1)
      .filter((message) => message.role === 'tool')
      .map(({ tool, text, is_error }) => ({ tool, text, isError: is_error })),
  };
}

export function fillReply(
  reply: ScriptedReply,
  request: Pick<ScriptedRequest, 'step' | 'messages'>,
): FullReply {
  const { text = '', calls: given = [], usage, finish } = typeof reply === 'string' ? { text: reply } : reply;
  const calls = given.map(({ tool, args = {}, id }, index) => ({
    tool,
    args: typeof args === 'string' ? args : JSON.stringify(args),
    id: id ?? `call_${request.step}_${index + 1}`,
  }));
  const { cache_read_tokens = 0, cache_write_tokens = 0, reasoning_tokens = 0 } = usage ?? {};
  const {
    input_tokens = tokensIn(request.messages.flatMap(textsOfMessage)) +
      cache_read_tokens +
      cache_write_tokens,
    output_tokens = tokensIn([text, ...calls.map((call) => call.args)]) + reasoning_tokens,
  } = usage ?? {};
  return {
    text,
    calls,
    usage: { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens },
    finish: finish ?? (calls.length > 0 ? 'tool_calls' : 'stop'),
  };
}

function textsOfMessage(message: Message): string[] {
  if (message.role !== 'assistant') return [message.text];
  return message.parts.map((part) => (part.type === 'tool_call' ? part.args_json : part.text));
}

function tokensIn(texts: string[]): number {
  return Math.ceil(texts.reduce((length, text) => length + text.length, 0) / 4);
}
