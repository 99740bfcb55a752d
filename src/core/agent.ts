import type { Classification } from './capabilities.js';
import type { Refusal } from './errors.js';
import { takeWithin } from './limits/take-within.js';
import type { Grant } from './public-data.js';
import type { JsonObject } from './text/json.js';
import { byteLength, quote } from './text/text.js';

const NAMES_IN_ERROR_BYTES = 1500;

/** A tool as the model and the gate see it. */
export interface ToolSpec extends Classification {
  name: string;
  description: string;
  input_schema: JsonObject;
  /** `workspace` tools run in call order, `delegate` starts a child, `question` asks the host, and `external` is any other. */
  kind: 'workspace' | 'delegate' | 'question' | 'external';
  /** A workspace tool that is quick enough to run as a local activity. The choice is part of replay. */
  quick?: boolean;
  /** A workspace tool that may be slow or have other effects, so that each call is an activity of its own. */
  alone?: boolean;
  /** The argument with the URL that it fetches. Fetching a URL that the host wrote is not arbitrary egress. */
  url_argument?: string;
}

/** Release 0.1 knew these properties by the tool's name, so the specs that it stored lack them. */
const IMPLIED_PROPERTIES = new Map<string, Partial<ToolSpec>>([
  ['Read', { quick: true }],
  ['Write', { quick: true }],
  ['WebFetch', { url_argument: 'url' }],
]);

/** The tool of that name among a run's stored specs. */
export function findTool(tools: ToolSpec[], name: string): ToolSpec | undefined {
  const stored = tools.find((tool) => tool.name === name);
  return stored && { ...IMPLIED_PROPERTIES.get(name), ...stored };
}

/** In US dollars for a million tokens. */
export interface Prices {
  input_usd?: number;
  output_usd?: number;
  cache_read_usd?: number;
  cache_write_usd?: number;
}

/** What is known of a model. */
export interface ModelInfo extends Prices {
  context_window?: number;
  images?: boolean;
  /** The prices of a whole call whose input is above some size, from the smallest size up. */
  tiers?: (Prices & { above_tokens: number })[];
}

/** The most that an agent may be given by `share_in`. */
export interface Ceiling {
  allow: string[];
  /** Globs of paths that are not shared, and that are scratch space for `Bash`. */
  ignore?: string[];
  /** Whether `.git`, and whatever git ignores, is left out too. */
  gitignore?: true;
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
  cost_budget_usd?: number;
  timeout_seconds: number;
  compaction: boolean;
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
  return { error_code: 'unknown_target', error: `No agent ${quote(name)}. ${chooseAmong(usable)}` };
}

/** Adds the agents to the refusal of a call that names none. Any other refusal comes back as it is. */
export function withAgentsIfNoTarget(refusal: Refusal, target: string, usable: { name: string }[]): Refusal {
  if (refusal.error_code !== 'malformed_call' || target.trim() !== '') return refusal;
  return { ...refusal, error: `${refusal.error} ${chooseAmong(usable)}` };
}

function chooseAmong(usable: { name: string }[]): string {
  if (usable.length === 0) return 'There is none to delegate to; do the task yourself.';
  return `Choose one of: ${listNames(usable, NAMES_IN_ERROR_BYTES)}.`;
}

/** The agents' names in at most `bytes`. If they do not all fit, it ends by saying how many are left out. */
export function listNames(agents: { name: string }[], bytes: number): string {
  const names = agents.map(({ name }) => name);
  const all = names.join(', ');
  if (byteLength(all) <= bytes) return all;
  const more = (count: number): string => `and ${count} more`;
  const shown = takeWithin(names, bytes - more(names.length).length, (name) => byteLength(`${name}, `));
  return [...shown, more(names.length - shown.length)].join(', ');
}
