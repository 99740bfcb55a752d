import type { Usage } from './public-data.js';

export function sumUsage(usages: Usage[]): Usage {
  const sum = (key: keyof Usage): number => usages.reduce((total, usage) => total + usage[key], 0);
  return {
    input_tokens: sum('input_tokens'),
    output_tokens: sum('output_tokens'),
    cache_read_tokens: sum('cache_read_tokens'),
    cache_write_tokens: sum('cache_write_tokens'),
    reasoning_tokens: sum('reasoning_tokens'),
  };
}

/** What counts against a `tokenBudget`. */
export function tokensOf(usage: Usage): number {
  return usage.input_tokens + usage.output_tokens;
}
