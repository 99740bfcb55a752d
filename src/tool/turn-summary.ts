import type { DelegateRecord, Delegation, Usage } from '../core/schemas.js';
import type { TurnSummary } from './types.js';

export interface Finished {
  delegation: Pick<Delegation, 'delegation_id' | 'parent_id' | 'usage'>;
  record: DelegateRecord;
}

export function summarize(finished: Finished[], firstParty: boolean): TurnSummary {
  const ids = finished.map(({ delegation }) => delegation.delegation_id);
  // A parent's usage, replays and denials already hold its children's.
  const tops = finished.filter(({ delegation }) => !ids.includes(delegation.parent_id ?? ''));
  const total = (kind: keyof Usage) => tops.reduce((sum, { delegation }) => sum + delegation.usage[kind], 0);
  return structuredClone({
    delegation_ids: ids,
    records: finished.map(({ record }) => record),
    usage: {
      input_tokens: total('input_tokens'),
      output_tokens: total('output_tokens'),
      cache_read_tokens: total('cache_read_tokens'),
      cache_write_tokens: total('cache_write_tokens'),
      reasoning_tokens: total('reasoning_tokens'),
    },
    grant_replays: tops.flatMap(({ record }) => record.grant_replays),
    unattended_denials: tops.flatMap(({ record }) => record.unattended_denials),
    first_party: firstParty,
  });
}
