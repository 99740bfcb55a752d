import { condition } from '@temporalio/workflow';
import type { Roster } from '../core/stored/roster.js';

/** Only keeps its input readable: an open workflow is never past retention. A new roster replaces it. */
export async function roster(_roster: Roster): Promise<void> {
  await condition(() => false);
}
