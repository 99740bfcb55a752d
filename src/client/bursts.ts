import { LRUCache } from 'lru-cache';

const WINDOW_MS = 60_000;
const ORDINARY_STARTS = 4;

/** Counts each chat's starts through this host in windows of a minute, to tell a burst from ordinary use. */
export class Bursts {
  private readonly starts = new LRUCache<string, number>({ max: 10_000, ttl: WINDOW_MS });

  /** Returns whether this start is part of a burst. */
  noteStart(chatKey: string): boolean {
    const before = this.starts.get(chatKey) ?? 0;
    this.starts.set(chatKey, before + 1, { noUpdateTTL: before > 0 });
    return before >= ORDINARY_STARTS;
  }
}
