import { z } from 'zod';
import { messageOf } from '../../core/errors.js';
import { MOST_ACCOUNTS } from '../../core/limits/limits.js';
import type { Quota, QuotaSource } from '../../core/stored/quota.js';
import { checkFields, type Findings, type Place, placeIn } from './place.js';

/** A `quotas` function that takes longer than this has failed. */
const TIMEOUT_SECONDS = 5;

const amount = z.number().nonnegative('must not be negative');
const count = amount.refine(Number.isInteger, 'must be a whole number');
const delegations = count.max(MOST_ACCOUNTS, `must be at most ${MOST_ACCOUNTS}`);
const QUOTAS = {
  maxRunning: delegations,
  maxRunningPerChat: delegations,
  maxQueued: delegations,
  tokensPerDay: count,
  usdPerDay: amount,
};

/** An object is checked now. What a function returns is checked at each call. */
export function readQuotas(configured: unknown, place: Place): QuotaSource | undefined {
  if (configured === undefined) return undefined;
  if (typeof configured === 'function') {
    return (tenantId) => call(configured as (tenantId: string) => unknown, tenantId);
  }
  const quota = toQuota(configured, place);
  return () => Promise.resolve({ quota });
}

async function call(quotas: (tenantId: string) => unknown, tenantId: string): ReturnType<QuotaSource> {
  let timer: NodeJS.Timeout | undefined;
  const tooLate = new Promise<never>((_, reject) => {
    const error = new Error(`It gave no answer within ${TIMEOUT_SECONDS} seconds.`);
    timer = setTimeout(reject, TIMEOUT_SECONDS * 1000, error).unref();
  });
  try {
    const findings: Findings = { errors: [], warnings: [] };
    const quota = toQuota(await Promise.race([quotas(tenantId), tooLate]), placeIn('Its result', findings));
    return findings.errors.length > 0 ? { fault: findings.errors.join(' ') } : { quota };
  } catch (error) {
    return { fault: messageOf(error) };
  } finally {
    clearTimeout(timer);
  }
}

function toQuota(value: unknown, place: Place): Quota {
  // A Map, or a class with getters, has no keys of its own, and would pass for "no limits".
  const prototype: unknown = typeof value === 'object' && value !== null && Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null) {
    place.error('expected a plain object, such as { maxRunning: 20 }. For no limits, give {}.');
    return {};
  }
  const fields = checkFields(QUOTAS, value, place);
  return {
    max_running: fields.maxRunning,
    max_running_per_chat: fields.maxRunningPerChat,
    max_queued: fields.maxQueued,
    tokens_per_day: fields.tokensPerDay,
    usd_per_day: fields.usdPerDay,
  };
}
