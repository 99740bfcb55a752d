import type { Usage } from '../../core/public-data.js';
import { isObject } from '../../core/text/json.js';
import { largerUsage, toUsage, usageIn } from './usage.js';

export const NO_REASON_GIVEN = 'a whole reply with no finish reason';

/** Collects what an SDK drops from the provider's raw chunks, or reports only when the reply succeeds. */
export class RawChunks {
  usage: Usage = toUsage();
  /** The model's own finish reason, where a gateway has put another in its place. */
  nativeReason: string | undefined;
  /** The latest chunk. If that is an error, it has the fields that the SDK drops. */
  last: unknown;
  /** Whether a stream in Anthropic's format has sent its closing usage and then its end marker. */
  isWhole = false;
  #hasClosingUsage = false;

  add(chunk: unknown): void {
    this.last = chunk;
    if (!isObject(chunk)) return;
    const usage = usageIn(chunk);
    // Counts are running totals, and a later chunk may leave out those that have not changed.
    if (usage) this.usage = largerUsage(this.usage, toUsage(usage));
    if (usage && chunk.type === 'message_delta') this.#hasClosingUsage = true;
    if (chunk.type === 'message_stop') this.isWhole = this.#hasClosingUsage;
    const { native_finish_reason: reason } = choiceOf(chunk);
    if (typeof reason === 'string') this.nativeReason = reason;
  }
}

/** The first choice of a Chat Completions chunk. It is empty for any other chunk. */
export function choiceOf(chunk: unknown): Record<string, unknown> {
  const choice: unknown = isObject(chunk) && Array.isArray(chunk.choices) ? chunk.choices[0] : undefined;
  return isObject(choice) ? choice : {};
}
