import { DelegateError } from '../core/errors.js';
import { toFileChanges } from '../core/fold/files.js';
import { workspaceOf } from '../core/fold/state.js';
import type { Applied, DelegateEvent, Delegation, Output } from '../core/public-data.js';
import type { Scope } from '../core/scope.js';
import { fileOwner } from '../core/stored/file-owner.js';
import type { Journal } from '../core/stored/journal.js';
import type { Message } from '../core/stored/message.js';
import { isObject } from '../core/text/json.js';
import { quote } from '../core/text/text.js';
import type { FileChange } from '../files/change/change.js';
import { storeOf } from '../store/owned-store.js';
import type { Store } from '../store/store.js';
import { callerRoster } from './admit.js';
import type * as Answers from './answer.js';
import {
  answerSchema,
  approveSchema,
  collectSchema,
  denySchema,
  folderSchema,
  listOptionsSchema,
  parseArgument,
  parseSteer,
  scopeSchema,
  waitSchema,
} from './arguments.js';
import type { Caller, Host } from './caller.js';
import { type ChatAccess, NotFoundError } from './chat-access.js';
import { fromCursor, toCursor } from './cursor.js';
import { find } from './find.js';
import { listChat } from './list.js';
import { journalOf, readDelegation, readRecord } from './read.js';
import { reportSeen } from './report-seen.js';
import { scopeKeys } from './scope-keys.js';
import { start } from './start.js';
import type { ApproveOptions, CollectOptions, DenyOptions } from './types.js';
import { wait } from './wait.js';
import type { WatchEvent, WatchOptions } from './watch.js';

export interface ChatClient extends ChatAccess {
  events(id: string): Promise<DelegateEvent[]>;
  watch(id: string, options?: WatchOptions): AsyncGenerator<WatchEvent, void>;
  transcript(id: string): Promise<Message[]>;
  approve(id: string, requestId: string, options?: ApproveOptions): Promise<Delegation>;
  deny(id: string, requestId: string, options?: DenyOptions): Promise<Delegation>;
  collect(id: string, folder: string, options?: CollectOptions): Promise<Output[]>;
  /** One output's bytes. Reading them to the end throws if they do not match the hash. */
  openOutput: (id: string, path: string) => Promise<Output & { content: AsyncGenerator<Buffer> }>;
  diff(id: string): Promise<string>;
  apply(id: string, folder: string): Promise<Applied>;
}

const MOST_ROWS = 100;

const answerRequest: typeof Answers.answerRequest = async (...args) =>
  (await import('./answer.js')).answerRequest(...args);

/**
 * Every operation of one scope: its arguments checked, its reach enforced. Those that many hosts never call are
 * loaded on first use.
 */
export function createChatClient(host: Host, given: Scope): ChatClient {
  const scope = parseArgument('scope', scopeSchema, given);
  const caller: Caller = { ...host, scope, keys: scopeKeys(scope) };
  const { client } = host;
  const get = async (id: string): Promise<Delegation> =>
    readDelegation(client, await find(caller, id, 'read'));
  const journal = async (id: string): Promise<Journal> => journalOf(client, await find(caller, id, 'read'));

  /** The files are those of the delegation's own chat, which need not be the caller's. */
  const filesOf = async ({ request }: Journal): Promise<Store> =>
    storeOf(await host.store(), fileOwner(request));

  /** A delegation without files needs no store. */
  async function readChange(source: Journal): Promise<FileChange[]> {
    if (workspaceOf(source) === null) return [];
    const { changeOf } = await import('../files/change/change.js');
    return changeOf(await filesOf(source), source, (earlier) =>
      journal(earlier).catch((error: unknown) => {
        if (!(error instanceof NotFoundError)) throw error;
        const message = `This delegation continues ${earlier}, which is no longer kept, so what was shared is unknown. Use collect.`;
        throw new DelegateError('not_found', message);
      }),
    );
  }

  return {
    roster: () => callerRoster(caller, 'fresh'),
    delegate: (call, options = {}, checks = {}) => start(caller, call, options, checks),
    get,
    record: async (id) => readRecord(client, await find(caller, id, 'read')),
    events: async (id) => (await import('../core/fold/events.js')).toEvents(await journal(id)),
    async *watch(id, options) {
      yield* (await import('./watch.js')).watch(caller, id, options);
    },
    async *progress(id, signal) {
      yield* (await import('./progress.js')).reportProgress(caller, id, signal);
    },
    transcript: async (id) => (await import('../core/fold/transcript.js')).toTranscript(await journal(id)),
    reportSeen: (id, seen) => reportSeen(client, id, seen),
    startedTainted: async (id) =>
      (caller.recentRows.get(id) ?? (await find(caller, id, 'read'))).memo.tainted,
    wait: async (ids, options, endsWait) =>
      wait(caller, { ...parseArgument('wait', waitSchema, { ...options, ids }), endsWait }),
    cancel: async (id) => (await import('./control.js')).cancel(caller, id),

    async steer(id, message, options) {
      // Release 0.1 accepted a bare boolean from JavaScript. It must not throw, and `true` must taint.
      const given = typeof options === 'boolean' ? { tainted: options } : options;
      const parsed = parseSteer(withOptions({ message }, given));
      const { steer } = await import('./control.js');
      return steer(caller, id, { text: parsed.message, tainted: parsed.tainted });
    },

    async approve(id, request_id, options = {}) {
      const { by = null } = parseArgument('approval', approveSchema, options);
      return answerRequest(caller, id, { request_id, outcome: 'approved', by, text: '', tainted: false });
    },

    async deny(id, request_id, options = {}) {
      const { by = null, reason: text = '' } = parseArgument('denial', denySchema, options);
      return answerRequest(caller, id, { request_id, outcome: 'denied', by, text, tainted: false });
    },

    async answer(id, request_id, text, options) {
      const { by = null, tainted } = parseArgument('answer', answerSchema, withOptions({ text }, options));
      return answerRequest(caller, id, { request_id, outcome: 'answered', by, text, tainted });
    },

    async list(options = {}) {
      const { limit, cursor, status } = parseArgument('list', listOptionsSchema, options);
      const after = cursor ? fromCursor(cursor) : undefined;
      const { page, next } = await listChat(caller, { limit: Math.min(limit, MOST_ROWS), after, status });
      return {
        delegations: page.map(({ row }) => ({ ...row })),
        next_cursor: next ? toCursor(next) : null,
        tainted: page.some(({ memo }) => memo.tainted),
      };
    },

    async collect(id, folder, options) {
      const { overwrite } = parseArgument('collect', collectSchema, { ...options, folder });
      const source = await journal(id);
      const { outputs } = toFileChanges(source);
      if (outputs.length === 0) return outputs;
      const [{ collectOutputs, outputFilesOf }, store] = [
        await import('../files/collect.js'),
        await filesOf(source),
      ];
      const files = await outputFilesOf(store, source);
      await collectOutputs(store, files, folder, { overwrite });
      return files.map(({ executable, ...output }) => output);
    },

    async openOutput(id, path) {
      const source = await journal(id);
      const output = toFileChanges(source).outputs.find((each) => each.path === path);
      if (!output) {
        const message = `The delegation has no output ${quote(path)}. Its outputs field lists the paths.`;
        throw new DelegateError('not_found', message);
      }
      const { streamBlob } = await import('../store/blobs.js');
      return { ...output, content: streamBlob(await filesOf(source), output.sha256) };
    },

    async diff(id) {
      const source = await journal(id);
      const change = await readChange(source);
      if (change.length === 0) return '';
      const { toDiff } = await import('../files/change/diff.js');
      return toDiff(await filesOf(source), change);
    },

    async apply(id, folder) {
      parseArgument('folder', folderSchema, folder);
      const source = await journal(id);
      const change = await readChange(source);
      if (change.length === 0) return { written: [], deleted: [] };
      const { applyChange } = await import('../files/change/apply.js');
      return applyChange(await filesOf(source), change, folder);
    },
  };
}

/** Options that are not an object are returned unchanged, so that the schema refuses them and `tainted` is never lost. */
function withOptions(fields: object, options: unknown): unknown {
  return options == null || isObject(options) ? { ...options, ...fields } : options;
}
