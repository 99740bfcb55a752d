import { LRUCache } from 'lru-cache';
import type { Located } from './located.js';

export interface RecentRow {
  located: Located;
  /** Whether a list has shown it, so that the index can be trusted to hold it. */
  indexed: boolean;
}

/**
 * What this client has lately seen for itself. Temporal's index lags by anything from a tenth of a second
 * to several, and `list` must not contradict what its caller was just told.
 */
export class RecentRows {
  private readonly byId = new LRUCache<string, RecentRow>({ max: 2000, ttl: 30_000 });

  started(located: Located): void {
    this.byId.set(located.execution.workflowId, { located, indexed: false });
  }

  saw(located: Located): void {
    if (located.nested) return;
    const id = located.execution.workflowId;
    const known = this.byId.get(id);
    // An old ending is in the index already.
    if (!known && !located.open && Date.now() - located.time / 1000 > 30_000) return;
    this.byId.set(id, { located: { ...located, activities: [] }, indexed: known?.indexed ?? true });
  }

  get(id: string): Located | undefined {
    return this.byId.get(id)?.located;
  }

  /** Of an index row and this client's own row for the same run, returns the one that is further along. */
  reconcile(listed: Located): Located {
    const id = listed.execution.workflowId;
    const known = this.byId.get(id);
    if (!known || known.located.execution.runId !== listed.execution.runId) return listed;
    known.indexed = true;
    if (!listed.open) this.byId.delete(id);
    return stage(known.located) > stage(listed) ? known.located : listed;
  }

  inChat(chatKey: string): RecentRow[] {
    return [...this.byId.values()].filter(({ located }) => located.memo.chat_key === chatKey);
  }
}

function stage({ open, row }: Located): number {
  return open ? Number(row.status === 'running') : 2;
}
