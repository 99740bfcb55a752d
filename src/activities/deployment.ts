import type { LanguageModelV3 } from '@ai-sdk/provider';
import type { AgentDefinition, ModelInfo, ToolSpec } from '../core/agent.js';
import type { Limits } from '../core/limits/limits.js';
import type { ResultBound } from '../core/limits/result-bound.js';
import type { Grant } from '../core/public-data.js';
import type { Scope } from '../core/scope.js';
import type { Json, JsonObject } from '../core/text/json.js';
import type { Store, StoreRoot } from '../store/store.js';
import type { ToolContent } from './tools/media/tool-content.js';
import type { OpenWorkspace } from './tools/open-workspace.js';
import type { ToolWorkspace } from './tools/tool-workspace.js';

/** Whom a model call or tool call is made for. */
export interface CallerContext {
  scope: Scope;
  /** The host's own JSON; `{}` when it gave none. */
  metadata: Record<string, Json>;
}

export interface ToolContext extends CallerContext {
  /** Aborts on a cancel, at the deadline, after the tool's `timeoutSeconds`, and when the worker stops. */
  signal: AbortSignal;
  /** The same on every attempt at one call, and different for every other call. */
  idempotencyKey: string;
  /** The grant that let the call through, when it needed one. */
  grant?: Grant;
  delegationId: string;
  /** The delegation's files, for a tool with `workspace: true`. */
  workspace?: ToolWorkspace;
}

/** What a tool of the kind `workspace` works on. Its changes are recorded with its result, even if it throws. */
export interface CallFiles {
  workspace: OpenWorkspace;
  runId: string;
  bound: ResultBound;
  /** The agent's `shareIn.ignore`. */
  ignore: string[];
  hideSecrets: (text: string) => string;
}

/** A tool whose every call is an activity: `Bash`, `WebFetch`, a configured one, or one from an MCP server. */
export interface ExternalTool {
  spec: ToolSpec;
  /** How long one call may take. Without it, a call has until the run's deadline. */
  timeoutSeconds?: number;
  /** Checks the arguments against the tool's schema, then runs it. What it throws goes back to the model. */
  run(args: JsonObject, context: ToolContext, files?: CallFiles): Promise<string | ToolContent>;
}

/** A checked configuration, ready to serve activities. */
export interface Deployment {
  agents: AgentDefinition[];
  limits: Limits;
  archive: boolean;
  storeRoot: StoreRoot;
  /** The ownerless blobs. Within `withOwnedFiles`, those of the delegation that the activity works for. */
  store: Store;
  /** An agent's tools as they are now, without `delegate`. Quick: it answers from what is already known. */
  toolsOf(agent: string): Promise<ToolSpec[]>;
  externalTool(name: string): Promise<ExternalTool | undefined>;
  /** Throws the DelegateError `not_configured` for an unknown provider or a missing key. */
  model(provider: string, model: string, caller: CallerContext): Promise<LanguageModelV3>;
  /** `undefined` for a model that neither the configuration nor the bundled table knows. */
  modelInfo(provider: string, model: string): Promise<ModelInfo | undefined>;
  /** For errors: the text without any known key or token, and without the password of any URL. */
  redact(text: string): string;
  /** For what a tool read: the text without the worker's own secrets, and otherwise unchanged. */
  hideSecrets: (text: string) => string;
  close(): Promise<void>;
}
