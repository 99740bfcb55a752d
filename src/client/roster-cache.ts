import type { Client } from '@temporalio/client';
import type { Roster } from '../core/stored/roster.js';
import { readRoster } from '../history/roster.js';

const RECENT_MS = 1000;

export interface RosterCache {
  fresh(): Promise<Roster | undefined>;
  /**
   * Returns a roster that is at most a second old, so that a burst of starts shares one read. A missing roster is
   * not cached.
   */
  recent(): Promise<Roster | undefined>;
}

export function rosterCache(client: Client, taskQueue: string): RosterCache {
  let kept: { roster: Roster | undefined; at: number } | undefined;
  async function fresh(): Promise<Roster | undefined> {
    const at = performance.now();
    const roster = await readRoster(client, taskQueue);
    kept = { roster, at };
    return roster;
  }
  return {
    fresh,
    recent: () =>
      kept?.roster && performance.now() - kept.at < RECENT_MS ? Promise.resolve(kept.roster) : fresh(),
  };
}
