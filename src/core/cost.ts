import type { ModelInfo } from './agent.js';
import type { Usage } from './public-data.js';

/** In US dollars. It is `null` when a model has no price. */
export type Cost = number | null;

type Priced = ModelInfo & { input_usd: number; output_usd: number };

const TOKENS_PER_PRICE = 1_000_000;

export function hasPrice(model: ModelInfo | undefined): model is Priced {
  return model?.input_usd !== undefined && model.output_usd !== undefined;
}

/** The cost of one model call. Cached tokens that have no price of their own cost as much as other input. */
export function costOf(usage: Usage, model: ModelInfo | undefined): Cost {
  if (!hasPrice(model)) return null;
  const tier = model.tiers?.findLast(({ above_tokens }) => usage.input_tokens > above_tokens);
  const {
    input_usd,
    output_usd,
    cache_read_usd = input_usd,
    cache_write_usd = input_usd,
  } = { ...model, ...tier };
  const uncached = Math.max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0);
  const total =
    uncached * input_usd +
    usage.cache_read_tokens * cache_read_usd +
    usage.cache_write_tokens * cache_write_usd +
    usage.output_tokens * output_usd;
  return rounded(total / TOKENS_PER_PRICE);
}

/** What sending this many uncached tokens would cost, for an estimate. With no price it is 0. */
export function costOfInput(tokens: number, model: ModelInfo | undefined): number {
  return (tokens * (model?.input_usd ?? 0)) / TOKENS_PER_PRICE;
}

/** One unknown cost makes the sum unknown. Release 0.1 stored no costs, so an absent one is unknown too. */
export function sumCost(costs: (Cost | undefined)[]): Cost {
  return costs.every((cost) => typeof cost === 'number')
    ? costs.reduce((total, cost) => rounded(total + cost), 0)
    : null;
}

/** Removes floating-point error, so that a sum does not depend on its order. */
export function rounded(usd: number): number {
  return Math.round(usd * 1e12) / 1e12;
}
