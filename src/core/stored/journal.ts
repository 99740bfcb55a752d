/**
 * A delegation is its request plus the entries below. Each entry is the result of an activity, so the
 * workflow and anyone who reads its history hold the same journal, and core/fold derives all else from it.
 * Entries hold decisions and prompts as they were made: a later release cannot rewrite an old audit.
 */
import type { ModelSettings, ToolSpec } from '../agent.js';
import type { Permission } from '../capabilities.js';
import type { Failure, Refusal } from '../errors.js';
import type { Grant, GrantReplay, Output, UnattendedDenial, Usage } from '../public-data.js';
import type { Json } from '../text/json.js';
import type { ReplyPart } from './message.js';
import type { Ask, DelegationRequest, Refused, SteerMessage } from './request.js';
import type { WorkspaceRef } from './workspace.js';

/** The limits of one run, fixed at its start. */
export interface RunLimits {
  max_turns: number;
  token_budget: number;
  timeout_seconds: number;
  tool_calls_per_reply: number;
  tool_result_bytes: number;
  args_json_bytes: number;
  max_files: number;
  max_bytes: number;
  max_delegations_per_tree: number;
  heartbeat_timeout_seconds: number;
  history_bytes: number;
  history_events: number;
}

export interface ResolvedAgent {
  name: string;
  provider: string;
  model: string;
  settings: ModelSettings;
  system: string;
  instructions_hash: string;
  tools: ToolSpec[];
  delegates: string[];
  grants: Grant[];
  limits: RunLimits;
}

export interface Denial {
  reason: string;
  missing: Permission[];
}

/** What the gate made of one call. `grant` indexes the host's grants followed by the agent's. */
export type Decision =
  | { gate: 'allowed'; taints: boolean }
  | { gate: 'granted'; taints: boolean; grant: number; replay: GrantReplay }
  | ({ gate: 'denied' } & Denial)
  | { gate: 'not_run'; reason: string };

/** What follows from a reply. */
export type Verdict =
  /** Calls past the limit for one reply have no decision, and are not run. */
  | { kind: 'calls'; decisions: Decision[] }
  | { kind: 'answer'; structured: Json }
  | { kind: 'retry'; prompt: string }
  | { kind: 'failed'; failure: Failure };

/** Which call of which reply. A provider's own call IDs cannot be relied on to tell. */
export interface CallPosition {
  step: number;
  index: number;
}

export interface ModelCall {
  step: number;
  /** When the request was built. */
  clock: string;
  request_hash: string;
  tool_choice: 'auto' | 'none';
  /** A message that the runtime added before this call. */
  prompt?: string;
  attempts: number;
  parts: ReplyPart[];
  usage: Usage;
  /** The provider's reason, or `broken_off` when there was no whole reply. */
  finish_reason: string;
  verdict: Verdict;
}

export interface CallResult extends CallPosition {
  outcome: 'ok' | 'error' | 'aborted' | 'unknown' | 'denied' | 'not_run';
  text: string;
  /** With `denied`: the gate let the call through, but that no longer held when it came to run. */
  denial?: Denial;
}

export interface ChildReport extends CallPosition {
  delegation_id: string;
  first_party: boolean;
  usage_by_model: Record<string, Usage>;
  grant_replays: GrantReplay[];
  unattended_denials: UnattendedDenial[];
}

export type Fact =
  | {
      type: 'resolved';
      agent: ResolvedAgent;
      /** What follows the task and the context in the first message. */
      briefing: string;
      seeded_paths: string[];
      workspace: WorkspaceRef | null;
      deadline: string;
    }
  | ({ type: 'refused' } & Refused)
  | ({ type: 'steered'; step: number } & SteerMessage)
  | ({ type: 'replied' } & ModelCall)
  | ({ type: 'tool_ended' } & CallResult)
  | { type: 'files_written'; workspace: WorkspaceRef; written: Output[] }
  | ({ type: 'child_started'; delegation_id: string; ask: Ask; refusal?: Refusal } & CallPosition)
  | ({ type: 'child_ended' } & ChildReport)
  | { type: 'ended'; failure: Failure | null };

/** A reader refuses any other: passing over an entry could hide a taint or a denial. */
export const ENTRY_TYPES: Record<Fact['type'], true> = {
  resolved: true,
  refused: true,
  steered: true,
  replied: true,
  tool_ended: true,
  files_written: true,
  child_started: true,
  child_ended: true,
  ended: true,
};

export type Entry = Fact & { id: string; at: string };
export type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

export interface Journal {
  delegation_id: string;
  request: DelegationRequest;
  /** In order, except that results of one reply's calls may stand in any order among themselves. */
  entries: Entry[];
  cancel_requested: boolean;
  /** The predecessor's transcript, in chunks. Only a journal that was read from history has it. */
  inherited?: string[];
}

export function all<Type extends Entry['type']>({ entries }: Journal, type: Type): EntryOf<Type>[] {
  return entries.filter((entry): entry is EntryOf<Type> => entry.type === type);
}

export function first<Type extends Entry['type']>(
  { entries }: Journal,
  type: Type,
): EntryOf<Type> | undefined {
  return entries.find((entry): entry is EntryOf<Type> => entry.type === type);
}

export function last<Type extends Entry['type']>(
  { entries }: Journal,
  type: Type,
): EntryOf<Type> | undefined {
  return entries.findLast((entry): entry is EntryOf<Type> => entry.type === type);
}

/**
 * The one entry that no activity writes. Were it stored before the workflow closed, a steer could
 * arrive in between; so the workflow's completion stands for it, and it takes the answer's time.
 */
export function completion(journal: Journal): Entry {
  const at = journal.entries.at(-1)?.at ?? journal.request.created_at;
  return { type: 'ended', id: 'completed', at, failure: null };
}
