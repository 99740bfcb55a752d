import type { SharedV3ProviderMetadata } from '@ai-sdk/provider';
import { isObject, type JsonObject } from '../../core/text/json.js';

/** The kinds of detail that come in pieces, and the field that holds a piece. */
const TEXT_FIELDS = new Map([
  ['reasoning.text', 'text'],
  ['reasoning.summary', 'summary'],
]);

/** Notes how a Chat Completions server sent its reasoning, so that it can be sent back the same way. */
export class ChatReasoning {
  #field: 'reasoning' | 'reasoning_content' | undefined;
  readonly #details: JsonObject[] = [];
  #size = 0;

  /** Roughly how many bytes the details so far would take to store. */
  get size(): number {
    return this.#size;
  }

  get metadata(): SharedV3ProviderMetadata {
    const details = this.#details.length > 0 && { reasoning_details: this.#details };
    return { chat_completions: { field: this.#field ?? 'reasoning', ...details } };
  }

  /** Takes a chunk's `delta`, and returns its reasoning text: empty if it has details alone. */
  add(delta: Record<string, unknown>): string | undefined {
    const details = Array.isArray(delta.reasoning_details) ? delta.reasoning_details.filter(isObject) : [];
    for (const detail of details) this.#addDetail(detail as JsonObject);

    // A server that fills both fields puts the same text in each.
    const field = delta.reasoning_content ? 'reasoning_content' : 'reasoning';
    const text = delta[field];
    if (typeof text !== 'string' || text === '') return details.length > 0 ? '' : undefined;
    this.#field ??= field;
    return text;
  }

  /**
   * OpenRouter streams a block in pieces, with its signature on the last, and takes back only whole blocks.
   * It may give every block the index 0, so a change of type or a signature also ends a block.
   */
  #addDetail(piece: JsonObject): void {
    const block = this.#details.at(-1);
    const field = typeof piece.type === 'string' ? TEXT_FIELDS.get(piece.type) : undefined;
    const differs = (key: string) => (piece[key] ?? block?.[key]) !== (block?.[key] ?? piece[key]);
    const text = textOf(field && piece[field]);
    if (!block || !field || ['type', 'index', 'id'].some(differs) || (block.signature && text !== '')) {
      this.#details.push(piece);
      this.#size += JSON.stringify(piece).length;
      return;
    }
    const whole = textOf(block[field]) + text;
    const given = Object.entries(piece).filter(([, value]) => value !== null && value !== '');
    this.#details[this.#details.length - 1] = { ...block, ...Object.fromEntries(given), [field]: whole };
    this.#size += text.length;
  }
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : '';
}
