import { condition } from '@temporalio/workflow';
import type { Roster } from '../core/stored/roster.js';

/**
 * Stays open so that hosts can read its input, since retention never removes an open workflow. A new roster
 * replaces it.
 */
export async function roster(_roster: Roster): Promise<void> {
  await condition(() => false);
}
