import type { Message } from '../../../src/core/stored/message.js';
import type { FullReply, ScriptedRequest } from '../../../src/testing/script.js';

export interface SentReply extends FullReply {
  reasoning: string | undefined;
  /** What vouches for the reasoning, in whichever field the provider has for it. */
  signature: string;
  model: string;
  step: number;
}

/** One provider's streaming HTTP format. Events are the `data` of server-sent events. */
export interface Wire {
  path: RegExp;
  /** Whether each event is also named, by its `type`. */
  namedEvents: boolean;
  read(
    body: any,
    path: string,
  ): Pick<ScriptedRequest, 'model' | 'messages' | 'images' | 'tools' | 'toolChoice'>;
  /** A broken stream sends only `content`, which stops after the text's last piece. */
  write(reply: SentReply): { content: unknown[]; ending: unknown[] };
  errorBody(status: number, message: string): unknown;
  errorEvent(status: number, message: string): unknown;
}

/** A text in two pieces, as a stream would split it. */
export function pieces(text: string): string[] {
  const middle = text.length >> 1;
  const cut = /[\uDC00-\uDFFF]/.test(text.charAt(middle)) ? middle + 1 : middle;
  return [text.slice(0, cut), text.slice(cut)].filter(Boolean);
}

/** The text of a `content` that is a string or a list of blocks. */
export function textIn(content: string | { text?: string }[] | null | undefined): string {
  return typeof content === 'string' ? content : (content ?? []).map((block) => block.text ?? '').join('');
}

/** The blocks of a `content` that is a string or a list of them. */
export function blocksIn(content: unknown): any[] {
  return Array.isArray(content) ? content : [];
}

export function fromDataUrl(url: string): { mimeType: string; data: string } {
  const [start, mimeType] = /^data:(image\/\w+);base64,/.exec(url) ?? [];
  if (!start || !mimeType) throw new Error('An image URL must be a data URL.');
  return { mimeType, data: url.slice(start.length) };
}

/** A tool's result, named after its call: most formats send only the call's ID. */
export function toolResult(earlier: Message[], call_id: string, text: string, is_error = false): Message {
  const call = earlier
    .findLast((message) => message.role === 'assistant')
    ?.parts.filter((part) => part.type === 'tool_call')
    .find((part) => part.call_id === call_id);
  if (!call) throw new Error(`The result for ${call_id} answers no call of the last reply.`);
  return { role: 'tool', call_id, tool: call.tool, text, is_error };
}
