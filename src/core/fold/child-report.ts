import type { CallPosition, Fact } from '../journal.js';
import { KIB } from '../limits.js';
import { cutToBytes, jsonBytes } from '../text.js';
import type { Outcome } from './closing.js';

/** How much of a child's denials, and of its replays, folds upward. Its own record keeps all of them. */
const AUDIT_BYTES = 128 * KIB;

export function childReport(position: CallPosition, { delegation, record }: Outcome): Fact {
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
    grant_replays: thatFit(record.grant_replays),
    unattended_denials: thatFit(denials),
  };
}

function thatFit<Item>(items: Item[]): Item[] {
  let room = AUDIT_BYTES;
  return items.filter((item) => (room -= jsonBytes(item)) >= 0);
}
