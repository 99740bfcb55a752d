import type { LanguageModelV3Usage } from '@ai-sdk/provider';
import type { Usage } from '../../core/public-data.js';

/** Far above any real call, and low enough that sums stay exact. */
const MAX_TOKENS = 2 ** 40;

/** Input includes cached tokens and output includes reasoning, whichever way the provider counts. */
export function toUsage(usage?: LanguageModelV3Usage): Usage {
  const { inputTokens: input, outputTokens: output, raw } = usage ?? {};
  const cache_read_tokens = whole(input?.cacheRead);
  const cache_write_tokens = whole(input?.cacheWrite);
  const reasoning_tokens = whole(output?.reasoning);
  const input_tokens = including(cache_read_tokens + cache_write_tokens, input?.total, input?.noCache);
  const output_tokens = Math.max(
    including(reasoning_tokens, output?.total, output?.text),
    // Some OpenAI-compatible servers count reasoning in the grand total alone.
    whole(raw?.total_tokens) - input_tokens,
  );
  return { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens };
}

/** A total that is smaller than its own share has left that share out. */
function including(share: number, total: number | undefined, rest: number | undefined): number {
  if (total === undefined) return whole(rest) + share;
  return whole(total) < share ? whole(total) + share : whole(total);
}

function whole(count: unknown): number {
  return typeof count === 'number' && Number.isFinite(count)
    ? Math.min(Math.max(Math.round(count), 0), MAX_TOKENS)
    : 0;
}
