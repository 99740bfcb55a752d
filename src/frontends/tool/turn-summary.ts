import type { DelegateRecord, Delegation } from '../../core/public-data.js';
import { sumUsage } from '../../core/usage.js';
import type { TurnSummary } from './types.js';

export interface Finished {
  delegation: Pick<Delegation, 'delegation_id' | 'parent_id' | 'usage'>;
  record: DelegateRecord;
}

export function summarize(finished: Finished[], firstParty: boolean): TurnSummary {
  const ids = finished.map(({ delegation }) => delegation.delegation_id);
  // A parent's usage, replays and denials already hold its children's.
  const tops = finished.filter(({ delegation }) => !ids.includes(delegation.parent_id ?? ''));
  return structuredClone({
    delegation_ids: ids,
    records: finished.map(({ record }) => record),
    usage: sumUsage(tops.map(({ delegation }) => delegation.usage)),
    grant_replays: tops.flatMap(({ record }) => record.grant_replays),
    unattended_denials: tops.flatMap(({ record }) => record.unattended_denials),
    first_party: firstParty,
  });
}
