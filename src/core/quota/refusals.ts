import type { Failure } from '../errors.js';
import type { Spend } from '../stored/quota.js';
import { endOf } from './day.js';

export const QUEUE_FULL: Failure = {
  error_code: 'quota_exceeded',
  error:
    'The tenant has as many delegations waiting as its quota allows. Try again when one of its delegations has finished.',
};

export function allowanceSpent(left: Spend, day: string): Failure {
  const what = left.tokens > 0 ? 'money' : 'tokens';
  const renewal = new Date(endOf(day)).toISOString().replace('.000', '');
  return {
    error_code: 'quota_exceeded',
    error: `The tenant has spent its ${what} for today. Any work so far is kept. Try again, or continue it, after ${renewal}.`,
  };
}
