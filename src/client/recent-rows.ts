import { LRUCache } from 'lru-cache';
import type { OwnerKeys } from '../store/owned-store.js';
import type { Located } from './located.js';

/** A row that is older is looked up before it is used, because its workflow may have been deleted or erased since. */
export const TRUSTED_MS = 1000;

export interface RecentRow {
  located: Located;
  /** Whether a list has shown it, so that the index can be trusted to hold it. */
  indexed: boolean;
  seenAt: number;
  /** The hash of its tenant, if this client started it. */
  tenant?: string | undefined;
}

/**
 * The rows that this client has recently read or started. Temporal's index lags by up to several seconds, and `list`
 * must not contradict what its caller was just told.
 */
export class RecentRows {
  private readonly byId = new LRUCache<string, RecentRow>({ max: 2000, ttl: 30_000 });

  started(located: Located, tenant: string): void {
    this.byId.set(located.execution.workflowId, {
      located,
      indexed: false,
      seenAt: performance.now(),
      tenant,
    });
  }

  saw(located: Located): void {
    if (located.nested || located.archived) return;
    const id = located.execution.workflowId;
    const known = this.byId.get(id);
    // An old ending is in the index already.
    if (!known && !located.open && Date.now() - located.time / 1000 > 30_000) return;
    this.byId.set(id, {
      located: { ...located, activities: [] },
      indexed: known?.indexed ?? true,
      seenAt: performance.now(),
      tenant: known?.tenant,
    });
  }

  get(id: string): Located | undefined {
    return this.byId.get(id)?.located;
  }

  trusted(id: string): Located | undefined {
    const known = this.byId.get(id);
    return known && performance.now() - known.seenAt < TRUSTED_MS ? known.located : undefined;
  }

  forget(id: string): void {
    this.byId.delete(id);
  }

  /** The IDs that this client has lately started for a tenant or a chat. The index may not have them yet. */
  startedFor({ tenant, chat }: OwnerKeys): string[] {
    const rows = chat === undefined ? [...this.byId.values()] : this.inChat(chat);
    return rows.filter((row) => row.tenant === tenant).map(({ located }) => located.execution.workflowId);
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
