import type { LanguageModelV3StreamPart, SharedV3ProviderMetadata } from '@ai-sdk/provider';
import { REPLY_BYTES } from '../../core/limits/limits.js';
import { callsOf, type ReplyPart } from '../../core/stored/message.js';
import type { JsonObject } from '../../core/text/json.js';
import { head, jsonBytes } from '../../core/text/text.js';
import type { ModelRequest } from './call-options.js';
import { wireName } from './wire-name.js';

type Block = Exclude<ReplyPart, { type: 'tool_call' }>;

/** The rest of a stored reply, its usage and finish reason, takes less than what is left. */
export const PARTS_BYTES = REPLY_BYTES - 512;
const EMPTY_PART_BYTES = jsonBytes({ type: 'text', text: '' });
const CALL_ID_LENGTH = 256;

/** A reply while it streams in. */
export class ReplyDraft {
  readonly #parts: ReplyPart[] = [];
  readonly #openBlocks = new Map<string, Block>();
  readonly #callIds: Set<string>;
  readonly #toolNames: Map<string, string>;
  /** Lower bounds of the stored size, cheap to keep. Arguments arrive twice: in pieces, then whole. */
  readonly #size = { blocks: 0, callPieces: 0, calls: 0 };

  constructor({ messages, tools }: ModelRequest) {
    const calls = messages.flatMap((message) => (message.role === 'assistant' ? callsOf(message.parts) : []));
    this.#callIds = new Set(calls.map((call) => call.call_id));
    this.#toolNames = new Map(tools.map(({ name }) => [wireName(name), name]));
  }

  /** Whether the reply is already sure to be too large to store. */
  get overflowing(): boolean {
    const { blocks, callPieces, calls } = this.#size;
    return blocks + Math.max(callPieces, calls) > PARTS_BYTES;
  }

  add(event: LanguageModelV3StreamPart): void {
    switch (event.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end': {
        const type = event.type.startsWith('text') ? 'text' : 'reasoning';
        const block = this.#block(type, event.id, event.type.endsWith('start'));
        mergeMetadata(block, event.providerMetadata);
        if ('delta' in event) {
          block.text += event.delta;
          this.#size.blocks += event.delta.length;
        }
        break;
      }
      case 'tool-input-start':
        this.#size.callPieces += EMPTY_PART_BYTES;
        break;
      case 'tool-input-delta':
        this.#size.callPieces += event.delta.length;
        break;
      case 'tool-call': {
        // The provider has run such a call itself; running it here would repeat it.
        if (event.providerExecuted) break;
        const call: ReplyPart = {
          type: 'tool_call',
          call_id: this.#claimCallId(event.toolCallId),
          tool: this.#toolNames.get(event.toolName) ?? event.toolName,
          args_json: event.input.trim() === '' ? '{}' : event.input,
        };
        mergeMetadata(call, event.providerMetadata);
        this.#parts.push(call);
        this.#size.calls += jsonBytes(call);
        break;
      }
      default:
    }
  }

  /** The whole reply, or `undefined` when it is too large to store. */
  whole(): ReplyPart[] | undefined {
    const parts = this.#parts.filter(
      (part) => part.type === 'tool_call' || part.text || part.provider_metadata,
    );
    return jsonBytes(parts) <= PARTS_BYTES ? parts : undefined;
  }

  /** The text so far, as much as can be stored. Metadata is left out: it vouches only for a whole reply. */
  partial(): ReplyPart[] {
    const text = this.#parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
    const upTo = (length: number): ReplyPart[] => [{ type: 'text', text: head(text, length) }];
    let length = Math.min(text.length, PARTS_BYTES);
    // A character takes at most six bytes, so no pass cuts more than it must.
    for (let excess; (excess = jsonBytes(upTo(length)) - PARTS_BYTES) > 0;) length -= Math.ceil(excess / 6);
    return length === 0 ? [] : upTo(length);
  }

  #block(type: Block['type'], id: string, isNew: boolean): Block {
    const key = `${type} ${id}`;
    let block = isNew ? undefined : this.#openBlocks.get(key);
    if (!block) {
      block = { type, text: '' };
      this.#openBlocks.set(key, block);
      this.#parts.push(block);
      this.#size.blocks += EMPTY_PART_BYTES;
    }
    return block;
  }

  /** The provider's ID when it is usable and new. Ours are nine letters and digits, as Mistral demands. */
  #claimCallId(given: string | undefined): string {
    let id = given?.trim() && given.length <= CALL_ID_LENGTH ? given : undefined;
    for (let count = this.#callIds.size; id === undefined || this.#callIds.has(id); count++) {
      id = `call${String(count).padStart(5, '0')}`;
    }
    this.#callIds.add(id);
    return id;
  }
}

/** A block's metadata comes spread over its events: a signature may be on the last, empty delta. */
function mergeMetadata(part: ReplyPart, metadata: SharedV3ProviderMetadata | undefined): void {
  for (const [provider, values] of Object.entries(metadata ?? {})) {
    const stored = JSON.parse(JSON.stringify(values)) as JsonObject;
    const merged = { ...part.provider_metadata?.[provider], ...stored };
    part.provider_metadata = { ...part.provider_metadata, [provider]: merged };
  }
}
