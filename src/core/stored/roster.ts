import type { AgentProfile } from '../agent.js';

export interface RosterAgent extends AgentProfile {
  tools: string[];
}

/** What the workers of a task queue last published about themselves. */
export interface Roster {
  format: number;
  agents: RosterAgent[];
  max_delegations_per_turn: number;
  result_page_chars: number;
  archive?: true;
}
