import type { DataConverter } from '@temporalio/common';
import type { CallerContext, ToolContext } from '../../activities/deployment.js';
import type { ToolWorkspace } from '../../activities/tools/tool-workspace.js';
import type { Declaration } from '../../core/capabilities.js';
import type { Limits } from '../../core/limits/limits.js';
import type { Grant } from '../../core/public-data.js';
import type { JsonObject } from '../../core/text/json.js';
import type { Sandbox } from '../../sandbox/sandbox.js';

/** A model server's address and credentials. Values may hold `${VAR}` and `${VAR:-default}`. */
export interface Endpoint {
  baseUrl?: string | undefined;
  apiKey?: string | undefined;
  headers?: Record<string, string> | undefined;
}

/** Any AI SDK provider whose models follow specification v2, v3 or v4. */
export interface ModelProvider {
  languageModel(modelId: string): unknown;
}

/** Called before every model call, so cache what is slow to look up. */
export type ProviderFactory = (
  caller: CallerContext,
) => Endpoint | ModelProvider | PromiseLike<Endpoint | ModelProvider>;

export type ProviderConfig = Endpoint | ModelProvider | ProviderFactory;

/** Limits the files that a host may share with an agent. */
export interface ShareInConfig {
  /** Globs, relative to the host's workspace. */
  allow: readonly string[];
  /** Globs of paths that are skipped in a shared folder, and refused when they are named. */
  ignore?: readonly string[];
  /** Treats `.git`, and whatever git ignores, in the same way. */
  gitignore?: boolean;
  maxFiles?: number;
  maxBytes?: number;
}

/** A worker agent. If an agent file has the same name, these keys override the file's. */
export interface AgentConfig {
  name: string;
  /** Tells the calling model when to choose this agent. */
  description?: string;
  instructions?: string;
  /** `provider/model`, or an alias under `models`. */
  model?: string;
  /** The built-in tools when absent. `mcp__server` stands for every tool of that server. */
  tools?: readonly string[];
  disallowedTools?: readonly string[];
  maxTurns?: number;
  tokenBudget?: number;
  /** The most that a delegation and its children may cost, in US dollars. Every model that they use needs a price. */
  costBudgetUsd?: number;
  timeoutSeconds?: number;
  /** The calling agents that may use it; all of them when absent. */
  callers?: readonly string[];
  /** The agents that it may delegate to. */
  delegates?: readonly string[];
  shareIn?: ShareInConfig;
  grants?: readonly Grant[];
  /** `false` lets a run fail when its transcript outgrows the model's context window. */
  compaction?: boolean;
  temperature?: number;
  maxOutputTokens?: number;
  /** Keyed by provider, as the AI SDK takes them. */
  providerOptions?: Record<string, JsonObject>;
}

type Checked<Value> =
  | { readonly value: Value; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

/** The part of Standard Schema that a tool needs. zod 4, ArkType and Valibot provide it. */
export interface StandardSchema<Value = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Checked<Value> | Promise<Checked<Value>>;
    readonly jsonSchema?: { readonly input: (options: { target: 'draft-07' }) => Record<string, unknown> };
    readonly types?: { readonly output: Value } | undefined;
  };
}

type JsonSchema = Readonly<Record<string, unknown>> & { readonly '~standard'?: never };

export interface ToolConfig<Args = Record<string, unknown>> extends Declaration {
  description: string;
  /** The schema of the arguments, which must be an object. Without it the tool takes no arguments. */
  inputSchema?: StandardSchema<Args> | JsonSchema;
  /** Gives `execute` the delegation's files as `context.workspace`, and runs it in order with the file tools. */
  workspace?: boolean;
  /**
   * The time limit for one call. When it passes, the call's signal aborts, the model is told, and the run
   * continues.
   */
  timeoutSeconds?: number;
  /**
   * Receives validated arguments. A result that is not a string is sent as JSON. A thrown error is shown to the
   * model.
   */
  execute(args: Args, context: ToolContext): unknown;
}

/** An entry in the format of `.mcp.json`, plus the keys that tell the gate what the server's tools can do. */
export interface McpServerConfig extends Declaration {
  type?: 'stdio' | 'http' | 'streamable-http';
  command?: string;
  args?: readonly string[];
  env?: Record<string, string>;
  cwd?: string;
  url?: string;
  headers?: Record<string, string>;
  disabled?: boolean;
  /** Classifies each tool by the hints that the server gives for it. */
  trustAnnotations?: boolean;
  /** The time limit for one call to any of its tools. */
  timeoutSeconds?: number;
  /** Overrides for single tools, keyed by the server's own name for the tool. */
  tools?: Record<string, Declaration & { timeoutSeconds?: number }>;
}

/** What is known of one model. Prices are in US dollars for a million tokens. */
export interface ModelInfoConfig {
  /** In tokens, input and output together. */
  contextWindow?: number;
  /** Whether the model takes pictures. */
  images?: boolean;
  inputUsd?: number;
  outputUsd?: number;
  cacheReadUsd?: number;
  cacheWriteUsd?: number;
}

/** A built-in sandbox. The values of `mounts` and `env` may hold `${VAR}` and `${VAR:-default}`. */
export interface SandboxConfig {
  kind: 'bubblewrap' | 'just-bash';
  /** Read-only folders for commands. Each key is a path in the workspace, and its value a folder on this machine. */
  mounts?: Record<string, string>;
  /** Environment variables for commands. They inherit none from the worker. */
  env?: Record<string, string>;
  /** The memory limit for all processes of one command. 2 GiB by default. */
  memoryBytes?: number;
  /** The most processes and threads that one command may have. 512 by default. */
  maxProcesses?: number;
  /** The disk space that a delegation's commands may use beyond its recorded files. 1 GiB by default. */
  diskBytes?: number;
}

/** Who may call `delegate serve`, and where it posts. Every value may hold `${VAR}` and `${VAR:-default}`. */
export interface ServeConfig {
  /** A key with no `tenantId` acts for whichever tenant the `Delegate-Tenant` header names. */
  keys?: readonly { key: string; tenantId?: string }[];
  /** Keyed by the name that `notify` uses. Every tenant may use a webhook that has no `tenantId`. */
  webhooks?: Record<string, { url: string; secret: string; tenantId?: string }>;
}

/** One tenant's limits, across all hosts and workers. A key that is absent sets no limit. */
export interface Quotas {
  /** The most delegations that may run at once. Their children do not count. */
  maxRunning?: number | undefined;
  maxRunningPerChat?: number | undefined;
  /** The most delegations that may wait in the queue. */
  maxQueued?: number | undefined;
  /** Input plus output tokens in a UTC day. */
  tokensPerDay?: number | undefined;
  usdPerDay?: number | undefined;
}

export interface Config {
  providers?: Record<string, ProviderConfig>;
  /** `provider/model`; `DELEGATE_MODEL` when absent. */
  defaultModel?: string | undefined;
  /** Aliases, such as the `sonnet` of an agent file. */
  models?: Record<string, string>;
  /** Keyed by `provider/model`. Each value overrides the bundled table of known models. */
  modelInfo?: Record<string, ModelInfoConfig>;
  /** Folders of Markdown files, single files, and inline definitions. */
  agents?: readonly (string | AgentConfig)[];
  tools?: Record<string, ToolConfig>;
  mcpServers?: Record<string, McpServerConfig>;
  /** Standing grants, for every agent or the one that each names. */
  grants?: readonly Grant[];
  /** The sharing limits of every agent that has no `shareIn` of its own. */
  shareIn?: ShareInConfig | undefined;
  /** Hosts that `WebFetch` may reach although their addresses are private. */
  webFetch?: { allowHosts?: readonly string[] };
  /** Where `Bash` runs. Without it there is no `Bash`. */
  sandbox?: SandboxConfig | Sandbox | undefined;
  /** A folder, or `s3://bucket/prefix`; `DELEGATE_STORE` when absent. */
  store?: string | undefined;
  /** Writes each ended delegation to the store, where it can be read after Temporal's retention. */
  archive?: boolean | undefined;
  limits?: Partial<Limits>;
  /**
   * One set of quotas for every tenant, or a function of the tenant. The function is called often, so cache slow
   * look-ups.
   */
  quotas?: Quotas | ((tenantId: string) => Quotas | PromiseLike<Quotas>) | undefined;
  /** A payload codec, for the worker and every command. Hosts pass the same to `connect`. */
  dataConverter?: DataConverter | undefined;
  serve?: ServeConfig;
}

/** Gives a configuration its type. It is checked when it is loaded. */
export function defineConfig(config: Config): Config {
  return config;
}

/** Types the arguments of `execute` from a zod `inputSchema`, and its `context.workspace` as present. */
export function defineTool<Args = Record<string, unknown>>(
  tool: Omit<ToolConfig<Args>, 'execute'> & {
    workspace: true;
    execute(args: Args, context: ToolContext & { workspace: ToolWorkspace }): unknown;
  },
): ToolConfig<Args>;
/** Types the arguments of `execute` from a zod `inputSchema`. */
// eslint-disable-next-line @typescript-eslint/unified-signatures -- A union would leave `execute` untyped.
export function defineTool<Args = Record<string, unknown>>(tool: ToolConfig<Args>): ToolConfig<Args>;
export function defineTool<Args>(tool: ToolConfig<Args>): ToolConfig<Args> {
  return tool;
}
