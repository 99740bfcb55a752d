import {
  InvalidResponseDataError,
  type LanguageModelV3FinishReason,
  type LanguageModelV3StreamPart,
  type LanguageModelV3Usage,
} from '@ai-sdk/provider';
import { isObject } from '../../core/text/json.js';
import { ChatCalls } from './chat-calls.js';
import { ChatReasoning } from './chat-reasoning.js';
import { choiceOf, NO_REASON_GIVEN } from './raw-chunks.js';
import { PARTS_BYTES, TOO_LARGE } from './reply-draft.js';
import { NO_USAGE, usageIn } from './usage.js';

const FINISH_REASONS = new Map<string, LanguageModelV3FinishReason['unified']>([
  ['stop', 'stop'],
  ['length', 'length'],
  ['max_tokens', 'length'],
  ['content_filter', 'content-filter'],
  ['tool_calls', 'tool-calls'],
  ['function_call', 'tool-calls'],
]);

/** Turns the chunks of one Chat Completions stream into the AI SDK's stream parts. */
export class ChatReply {
  #parts: LanguageModelV3StreamPart[] = [];
  readonly #blocks = new Set<'text' | 'reasoning'>();
  readonly #reasoning = new ChatReasoning();
  readonly #calls: ChatCalls;
  #usage: LanguageModelV3Usage | undefined;
  #reason: string | undefined;
  #refused = false;
  #ended = false;

  constructor(toolNames: string[]) {
    this.#calls = new ChatCalls(toolNames);
  }

  get ended(): boolean {
    return this.#ended;
  }

  /** Returns the parts that arrived since the last call, with consecutive text deltas joined. */
  take(): LanguageModelV3StreamPart[] {
    const parts = this.#parts;
    this.#parts = [];
    return parts;
  }

  add(chunk: Record<string, unknown>): void {
    if (this.#ended) return;
    const choice = choiceOf(chunk);
    const { delta, finish_reason, native_finish_reason } = choice;
    if (isObject(delta)) this.#addDelta(delta);
    if (typeof finish_reason === 'string' && finish_reason !== '') this.#reason = finish_reason;

    const usage = usageIn(chunk);
    this.#usage = usage ?? this.#usage;
    if (usage || native_finish_reason) {
      const rawValue = { usage: usage?.raw, choices: [{ native_finish_reason }] };
      this.#parts.push({ type: 'raw', rawValue });
    }
    if (chunk.error || chunk.object === 'error') this.fail(chunk);
    else if (choice.error) this.fail({ error: choice.error });
    if (this.#calls.size + this.#reasoning.size > PARTS_BYTES) {
      this.#finish({ unified: 'length', raw: TOO_LARGE });
    }
  }

  fail(error: unknown): void {
    if (!this.#ended) this.#parts.push({ type: 'error', error });
  }

  /** `marked` says that the server ended the stream with `[DONE]`. */
  end(marked: boolean): void {
    if (this.#ended) return;
    const raw = this.#reason;
    const isWhole = marked && this.#usage !== undefined;
    let unified = raw === undefined && isWhole ? 'stop' : (FINISH_REASONS.get(raw ?? '') ?? 'other');
    if (unified === 'stop' && this.#refused) unified = 'content-filter';
    if (raw === undefined && isWhole) this.#calls.repairs.add(NO_REASON_GIVEN);

    if (this.#blocks.has('text')) this.#parts.push({ type: 'text-end', id: 'text' });
    if (this.#blocks.has('reasoning')) {
      const providerMetadata = this.#reasoning.metadata;
      this.#parts.push({ type: 'reasoning-end', id: 'reasoning', providerMetadata });
    }
    for (const { id = '', tool, json, signature } of this.#calls.finish(unified === 'length')) {
      const providerMetadata = signature ? { google: { thoughtSignature: signature } } : undefined;
      if (tool !== '') {
        this.#parts.push({
          type: 'tool-call',
          toolCallId: id,
          toolName: tool,
          input: json,
          providerMetadata,
        });
      } else if (unified === 'stop' || unified === 'tool-calls') {
        this.fail(new InvalidResponseDataError({ data: json, message: 'A tool call has no name.' }));
      }
    }
    this.#finish({ unified, raw });
  }

  #finish(finishReason: LanguageModelV3FinishReason): void {
    const providerMetadata = { chat_completions: { repairs: [...this.#calls.repairs] } };
    this.#parts.push({ type: 'finish', finishReason, usage: this.#usage ?? NO_USAGE, providerMetadata });
    this.#ended = true;
  }

  #addDelta(delta: Record<string, unknown>): void {
    const { content, refusal } = delta;
    this.#write('reasoning', this.#reasoning.add(delta));
    if (Array.isArray(content)) {
      // Mistral sends a list of blocks, in which reasoning is another list.
      for (const { type, text, thinking } of content.filter(isObject)) {
        if (type === 'text') this.#write('text', text);
        const thoughts = Array.isArray(thinking) ? thinking.filter(isObject) : [];
        for (const thought of thoughts) {
          this.#write('reasoning', this.#reasoning.add({ reasoning_content: thought.text }));
        }
      }
    } else if (content) this.#write('text', content);
    if (typeof refusal === 'string' && refusal !== '') {
      this.#refused = true;
      this.#write('text', refusal);
    }
    this.#calls.add(delta);
  }

  #write(block: 'text' | 'reasoning', delta: unknown): void {
    if (typeof delta !== 'string') return;
    if (!this.#blocks.has(block)) this.#parts.push({ type: `${block}-start`, id: block });
    this.#blocks.add(block);
    const last = this.#parts.at(-1);
    if (last && 'delta' in last && last.id === block) last.delta += delta;
    else this.#parts.push({ type: `${block}-delta`, id: block, delta });
  }
}
