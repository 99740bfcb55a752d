import type { Refusal } from '../errors.js';
import type { Grant } from '../public-data.js';
import type { StoredScope } from '../scope.js';
import type { Json, JsonObject } from '../text/json.js';
import type { ContextState } from './context-state.js';
import type { Seed, WorkspaceRef } from './workspace.js';

/** Hex hashes of a scope. Only these enter a filter or a search attribute. */
export interface ScopeKeys {
  tenant: string;
  /** Tenant and calling agent. */
  owner: string;
  /** Tenant, calling agent and chat. */
  chat: string;
}

/** The part of a request that a model wrote. */
export interface Ask {
  target_agent_id: string;
  task: string;
  context: string;
  result_schema?: JsonObject;
  share_in?: string[];
  timeout_seconds?: number;
}

/** A refusal, with the agent that it was meant for where that is known. */
export interface Refused {
  refusal: Refusal;
  agent?: { name: string; provider: string; model: string };
}

export interface Predecessor {
  delegation_id: string;
  tainted: boolean;
  workspace: WorkspaceRef | null;
  /** How many `inherit` signals carry its transcript, which may be larger than any one payload. */
  chunks: number;
  /** How its transcript was last sent to the model. Release 0.1 does not say. */
  context?: InheritedContext;
}

export interface InheritedContext extends Partial<ContextState> {
  /** The hash of the model, the system prompt and the tools. */
  prefix_hash: string;
}

export interface Parent {
  delegation_id: string;
  /** The child's own depth: 1 for a child of the root. */
  depth: number;
  deadline: string;
  delegates: string[];
  /** What the child's `share_in` is taken from. */
  workspace: WorkspaceRef | null;
  /** Set when the tree holds a place under its tenant's quota. */
  under_quota?: true;
}

/** The workflow's input. */
export interface DelegationRequest extends Ask {
  format: number;
  created_at: string;
  scope: StoredScope;
  keys: ScopeKeys;
  sub_agent_id: string;
  turn_id?: string;
  /** Whether the turn that wrote this request was tainted. */
  tainted: boolean;
  grants: Grant[];
  metadata: Record<string, Json>;
  notify?: string;
  /** Set when the tool waits for the ending, to return it to its model. Release 0.1 delivers it in any case. */
  awaited?: true;
  deliver_all?: true;
  /** Set when its chat had just started many others. */
  in_burst?: true;
  /** Set when a person can be asked, with how long each request stays open. */
  attended?: { timeout_seconds: number };
  token_budget?: number;
  cost_budget_usd?: number;
  /** The host's copy of `share_in`. Absent when the host has no workspace. */
  seed?: Seed;
  /** Set when new files go below the chat's own folder in the store. Release 0.1 does not set it. */
  owns_files?: true;
  continues?: Predecessor;
  /** With a refusal: the ID that `continues` named, so that a later call can go on from there. */
  meant_to_continue?: string;
  parent?: Parent;
  /** Set when the host itself refused the call, so that the delegation reads as failed at once, with no worker up. */
  refused?: Refused;
}

export interface SteerMessage {
  text: string;
  tainted: boolean;
}

export interface InheritedChunk {
  index: number;
  /** A slice of the JSON of the predecessor's messages. */
  json: string;
}

/** These options need format 2. Release 0.1 would deny a call instead of asking, and would ignore `max_uses`. */
export function formatOfGating({ attended, grants }: Pick<DelegationRequest, 'attended' | 'grants'>): number {
  return (attended ?? grants.some(({ max_uses }) => max_uses !== undefined)) ? 2 : 1;
}
