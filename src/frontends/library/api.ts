import type {
  AnswerOptions,
  ApproveOptions,
  CollectOptions,
  DelegateOptions,
  Erased,
  EraseSelector,
  DenyOptions,
  ListOptions,
  ListPage,
  RequestHandler,
  ResultHandler,
  SteerOptions,
  Subscription,
  WaitOptions,
} from '../../client/types.js';
import type { WatchEvent, WatchOptions } from '../../client/watch.js';
import type { UsageGroup, UsageRow } from '../../core/fold/usage-report.js';
import type {
  Applied,
  DelegateCall,
  DelegateEvent,
  DelegateRecord,
  Delegation,
  Output,
} from '../../core/public-data.js';
import type { Scope } from '../../core/scope.js';
import type { Message } from '../../core/stored/message.js';
import type { DelegateTool, ToolOptions } from '../tool/types.js';

/** A host's connection. One serves the whole process. */
export interface Delegates {
  /** Cheap, and makes no call: take one for each message that the host handles. */
  scope(scope: Scope): Chat;
  /** Takes the endings of delegations started with `notify: name`. Each goes to one subscribed process. */
  onResult(name: string, handler: ResultHandler): Promise<Subscription>;
  /** Takes the requests of attended delegations started with `notify: name`. Each goes to one subscribed process. */
  onRequest(name: string, handler: RequestHandler): Promise<Subscription>;
  /** For the operator. It reaches every tenant, so keep it away from models and users. */
  readonly admin: Admin;
  /** Lets running handlers end, then disconnects. Delegations go on. */
  close(): Promise<void>;
}

/** Operations across the tenants of a namespace. Methods throw `DelegateError`. */
export interface Admin {
  /** What model calls have spent, with one row for each group. Each call counts once, on the day that it began. */
  usage(options?: UsageOptions): Promise<UsageRow[]>;
  /** Stops a tenant's or a chat's delegations, and removes them, their files and their archive. Safe to repeat. */
  erase(selector: EraseSelector): Promise<Erased>;
}

export interface UsageOptions {
  /** Without it, every tenant counts. */
  tenantId?: string;
  /** Calls that began then or later. A string is an ISO 8601 time with its offset, or a day in UTC. */
  since?: Date | string;
  /** Calls that began before then. */
  until?: Date | string;
  /** `['tenant']` by default. An empty list gives one row for all calls. */
  by?: UsageGroup[];
}

/** Delegations as one agent of one tenant sees them from one chat. Methods throw `DelegateError`. */
export interface Chat {
  /** Returns once the start is durable, with or without a worker. A refused call returns as `failed`. */
  delegate(call: DelegateCall, options?: DelegateOptions): Promise<Delegation>;
  get(id: string): Promise<Delegation>;
  record(id: string): Promise<DelegateRecord>;
  events(id: string): Promise<DelegateEvent[]>;
  /**
   * Yields the events as they happen, from the first or from `after`, and ends after `subagent_result`. A tool call
   * comes when it starts and again when it ends. Errors are thrown by the first `next()`, not by this call.
   */
  watch(id: string, options?: WatchOptions): AsyncGenerator<WatchEvent, void>;
  /** Every message that the worker agent was shown or wrote. */
  transcript(id: string): Promise<Message[]>;
  /** This chat's delegations: unfinished first, then the most recently finished. */
  list(options?: ListOptions): Promise<ListPage>;
  /**
   * With no IDs, waits for what is unfinished in this chat. It returns early if one of them has an open request.
   * Running out of time is no error.
   */
  wait(ids?: string[], options?: WaitOptions): Promise<Delegation[]>;
  /** Stops the delegation and its descendants. It waits a moment for the end, then returns it as it stands. */
  cancel(id: string): Promise<Delegation>;
  /** Adds a message that the worker agent sees at its next step. */
  steer(id: string, message: string, options?: SteerOptions): Promise<Delegation>;
  /**
   * Lets the call of an open request run, once. `id` is the delegation that asks, or one above it. The first answer
   * wins: repeating it is harmless, and a different one throws `already_finished`. It needs no worker.
   */
  approve(id: string, requestId: string, options?: ApproveOptions): Promise<Delegation>;
  /** Refuses an approval or a question, under the rules of `approve`. The worker agent goes on without it. */
  deny(id: string, requestId: string, options?: DenyOptions): Promise<Delegation>;
  /** Answers a question, under the rules of `approve`. */
  answer(id: string, requestId: string, text: string, options?: AnswerOptions): Promise<Delegation>;
  /**
   * Writes the output files into `folder`, and returns them. Paths in a `.git` are left out. To change the files
   * that were shared, use `apply`.
   */
  collect(id: string, folder: string, options?: CollectOptions): Promise<Output[]>;
  /** The change against what was shared, as one string that `git apply` takes. It is empty if nothing changed. */
  diff(id: string): Promise<string>;
  /**
   * Makes that change in `folder`. Every file that it touches must still equal what was shared, or already equal
   * the result. Otherwise it changes nothing, and throws `conflict`.
   */
  apply(id: string, folder: string): Promise<Applied>;
  /** The tool that a model calls, for one turn of the host. */
  tool(options?: ToolOptions): Promise<DelegateTool>;
}
