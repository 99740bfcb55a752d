import type { DelegateOptions, ProgressReport } from '../../client/types.js';
import type { DelegateRecord, GrantReplay, UnattendedDenial, Usage } from '../../core/public-data.js';
import type { JsonObject } from '../../core/text/json.js';

/** What the host knows about one of its turns. */
export interface ToolOptions extends Omit<DelegateOptions, 'toolCallId' | 'tainted'> {
  /**
   * Whether the turn has read untrusted content. A function is called at each tool call, and throwing counts as
   * `true`.
   */
  tainted?: boolean | (() => boolean);
  /** Lowers the workers' limit for this turn. It cannot raise it. */
  maxDelegationsPerTurn?: number;
  /** For a provider or client that limits a tool's description. It is 16,384 by default, and 512 at least. */
  maxDescriptionBytes?: number;
}

export interface ToolCallOptions {
  /** The provider's ID for this call. */
  toolCallId?: string;
  /** Ends a wait early. The delegations keep running. */
  signal?: AbortSignal;
  /**
   * Called with the progress of a `sync` delegation while the call waits for it. If it throws, it is not called
   * again.
   */
  onProgress?: (report: ProgressReport) => unknown;
}

export interface ToolResult {
  /** The result for the model. It is an object, so use `JSON.stringify` if your provider takes tool results as text. */
  content: JsonObject;
  is_error: boolean;
  /** Store this with the tool-result message. When it is false, the chat is tainted from this message on. */
  first_party: boolean;
}

/** The totals of the delegations that the turn saw finish. Each counts once. */
export interface TurnSummary {
  delegation_ids: string[];
  /** In the order of `delegation_ids`. */
  records: DelegateRecord[];
  /** Descendants included. */
  usage: Usage;
  grant_replays: GrantReplay[];
  unattended_denials: UnattendedDenial[];
  /** Whether everything that the tool returned was first-party, rows and suggestions included. */
  first_party: boolean;
}

/** The tool that a model calls. Make one for each host turn. */
export interface DelegateTool {
  name: 'delegate';
  description: string;
  /** JSON Schema: one flat object. */
  inputSchema: { type: 'object'; properties: Record<string, JsonObject> } & JsonObject;
  /** Takes the arguments as the model sent them, parsed or not, and never throws. */
  call: (args: unknown, options?: ToolCallOptions) => Promise<ToolResult>;
  summary: () => TurnSummary;
}
