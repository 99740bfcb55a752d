import { MAX_LIMITS } from '../../core/limits/limits.js';
import { isObject } from '../../core/text/json.js';

const NUMBER = /^\d+(?:\.\d+)?$/;

/** How long the provider asks us to wait before a retry, from its headers or the `details` of a Google error. */
export function retryAfterMs(
  headers: Record<string, string> | undefined,
  details: unknown,
  now: number,
): number | undefined {
  const { 'retry-after-ms': milliseconds = '', 'retry-after': after = '' } = headers ?? {};
  const retryInfo = Array.isArray(details)
    ? details.filter(isObject).find((detail) => detail.retryDelay)
    : undefined;
  const wait = [
    numberOf(milliseconds),
    numberOf(after) * 1000,
    // Date.parse would take "-1" for a year.
    /[a-z]{3}/i.test(after) ? Date.parse(after) - now : NaN,
    numberOf(String(retryInfo?.retryDelay).replace(/s$/, '')) * 1000,
  ].find((candidate) => candidate > 0);
  return wait === undefined ? undefined : Math.ceil(Math.min(wait, MAX_LIMITS.timeoutSeconds * 1000));
}

function numberOf(text: string): number {
  return NUMBER.test(text.trim()) ? Number(text) : NaN;
}
