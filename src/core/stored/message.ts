/** A transcript as it is stored. It uses no SDK's types, so that an SDK upgrade cannot change it. */
import type { JsonObject } from '../text/json.js';

interface WithMetadata {
  /** Opaque, keyed by provider, and sent back unchanged: reasoning signatures and the like. */
  provider_metadata?: Record<string, JsonObject>;
}

export interface ToolCallPart extends WithMetadata {
  type: 'tool_call';
  /** Unique within a transcript, even when the provider's own IDs repeat. */
  call_id: string;
  tool: string;
  /** As the model wrote them, so perhaps not JSON at all. */
  args_json: string;
}

export type ReplyPart = ({ type: 'text' | 'reasoning'; text: string } & WithMetadata) | ToolCallPart;

/** A picture in the store. History holds this reference, and never the bytes. */
export interface ImageRef {
  sha256: string;
  size_bytes: number;
  mime_type: string;
  width: number;
  height: number;
}

export type Message =
  | { role: 'system' | 'user'; text: string }
  | { role: 'assistant'; parts: ReplyPart[] }
  | {
      role: 'tool';
      call_id: string;
      tool: string;
      /** The text describes each picture, so that it makes sense to a model that is not sent them. */
      text: string;
      is_error: boolean;
      /** Absent when there are none. */
      images?: ImageRef[];
    };

export function imagesOf(message: Message): ImageRef[] {
  return (message.role === 'tool' ? message.images : undefined) ?? [];
}

export function callsOf(parts: ReplyPart[]): ToolCallPart[] {
  return parts.filter((part) => part.type === 'tool_call');
}

/** Some models open their text with their reasoning, in tags that a cut may leave unclosed. */
const LEADING_REASONING = /^\s*<(think|thinking)>[\s\S]*?(?:<\/\1>\s*|$)/i;

/** A reply's text, without reasoning. */
export function textOf(parts: ReplyPart[]): string {
  let text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  while (LEADING_REASONING.test(text)) text = text.replace(LEADING_REASONING, '');
  return text;
}
