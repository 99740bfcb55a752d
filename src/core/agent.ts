import type { Classification } from './capabilities.js';
import type { Refusal } from './errors.js';
import type { Grant } from './public-data.js';
import type { JsonObject } from './text/json.js';
import { quote } from './text/text.js';

/** A tool as the model and the gate see it. */
export interface ToolSpec extends Classification {
  name: string;
  description: string;
  input_schema: JsonObject;
  /** `workspace` tools run in call order, `delegate` starts a child, and `external` is any other. */
  kind: 'workspace' | 'delegate' | 'external';
}

/** The most that an agent may be given by `share_in`. */
export interface Ceiling {
  allow: string[];
  max_files: number;
  max_bytes: number;
}

export interface ModelSettings {
  max_output_tokens?: number;
  temperature?: number;
  /** Keyed by provider, as the AI SDK takes them: a thinking budget, say. */
  provider_options?: Record<string, JsonObject>;
}

/** What a host may know of a worker agent. */
export interface AgentProfile {
  name: string;
  description: string;
  provider: string;
  model: string;
  /** The calling agents that may use it; `null` for all. */
  callers: string[] | null;
  share_in: Ceiling | null;
}

/** A worker agent as configured, with every default filled in. */
export interface AgentDefinition extends AgentProfile {
  instructions: string;
  settings: ModelSettings;
  /** Exact names of the agents that it may delegate to. */
  delegates: string[];
  grants: Grant[];
  max_turns: number;
  token_budget: number;
  timeout_seconds: number;
}

/** Names are equal when they differ only in case, spaces, hyphens, underscores, quotes and `@`. */
export function nameKey(name: string): string {
  return name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s_@`'"-]+/g, '');
}

export function findAgent<Agent extends { name: string }>(agents: Agent[], name: string): Agent | undefined {
  const key = nameKey(name);
  return agents.find((agent) => agent.name === name) ?? agents.find((agent) => nameKey(agent.name) === key);
}

export function usableBy<Agent extends AgentProfile>(agents: Agent[], caller: string): Agent[] {
  return agents.filter(({ callers }) => callers === null || callers.includes(caller));
}

export function unknownTarget(name: string, usable: { name: string }[]): Refusal {
  const advice = usable.length
    ? `Choose one of: ${usable.map((agent) => agent.name).join(', ')}.`
    : 'There is none to delegate to; do the task yourself.';
  return { error_code: 'unknown_target', error: `No agent ${quote(name)}. ${advice}` };
}
