import { KIB } from '../limits/limits.js';
import { takeWithin } from '../limits/take-within.js';
import type { CallPosition, Fact } from '../stored/journal.js';
import { cutToBytes, jsonBytes } from '../text/text.js';
import type { StoredOutcome } from './closing.js';

/**
 * How many bytes of a child's denials, and of its grant replays, are copied to its parent. Its own record has them
 * all.
 */
const AUDIT_BYTES = 128 * KIB;

export function childReport(position: CallPosition, { delegation, record }: StoredOutcome): Fact {
  const whole = jsonBytes(record.unattended_denials) <= AUDIT_BYTES;
  const denials = record.unattended_denials.map((denial) =>
    whole ? denial : { ...denial, args_json: cutToBytes(denial.args_json, 128) },
  );
  return {
    type: 'child_ended',
    step: position.step,
    index: position.index,
    delegation_id: delegation.delegation_id,
    first_party: delegation.first_party,
    usage_by_model: delegation.usage_by_model,
    cost_usd: delegation.cost_usd,
    grant_replays: takeWithin(record.grant_replays, AUDIT_BYTES, jsonBytes),
    unattended_denials: takeWithin(denials, AUDIT_BYTES, jsonBytes),
  };
}
