/** Arithmetic on tokens and dollars together. An amount with no limit is `Infinity`, which JSON cannot hold. */
import { type Cost, rounded } from './cost.js';
import type { Usage } from './public-data.js';
import type { Lease, Spend } from './stored/quota.js';
import { tokensOf } from './usage.js';

export const NOTHING: Spend = { tokens: 0, usd: 0 };

export function spendOf({ usage, cost_usd }: { usage: Usage; cost_usd: Cost }): Spend {
  return { tokens: tokensOf(usage), usd: cost_usd ?? 0 };
}

export function plus(one: Spend, other: Spend): Spend {
  return combine(one, other, (a, b) => a + b);
}

/** An unlimited amount stays unlimited, whatever is subtracted from it. */
export function minus(one: Spend, other: Spend): Spend {
  return combine(one, other, (a, b) => (a === Infinity ? a : a - b));
}

export function least(one: Spend, other: Spend): Spend {
  return combine(one, other, Math.min);
}

export function most(one: Spend, other: Spend): Spend {
  return combine(one, other, Math.max);
}

export function divided({ tokens, usd }: Spend, parts: number): Spend {
  return { tokens: Math.floor(tokens / parts), usd: rounded(usd / parts) };
}

/** Whether both tokens and dollars are left. */
export function hasRoom({ tokens, usd }: Spend): boolean {
  return tokens > 0 && usd > 0;
}

export function toLease({ tokens, usd }: Spend): Lease {
  return { ...(tokens < Infinity && { tokens }), ...(usd < Infinity && { usd }) };
}

export function fromLease({ tokens = Infinity, usd = Infinity }: Lease): Spend {
  return { tokens, usd };
}

function combine(one: Spend, other: Spend, operation: (a: number, b: number) => number): Spend {
  return { tokens: operation(one.tokens, other.tokens), usd: rounded(operation(one.usd, other.usd)) };
}
