import { LRUCache } from 'lru-cache';
import { DelegateError, messageOf } from '../core/errors.js';
import { MIB } from '../core/limits/limits.js';
import type { Manifest } from '../files/manifest.js';
import { mapEach } from '../files/map-each.js';
import { streamBlob } from '../store/blobs.js';
import { CommandOutput } from './output.js';
import { type Changes, recordChanges, type Recording } from './record-changes.js';
import type { Sandbox, SandboxResult, SandboxSession } from './sandbox.js';

const IDLE_SESSIONS = 16;
const IDLE_MS = 10 * 60_000;
/** Reading output costs the worker processor time, even though it keeps little of it. */
const OUTPUT_BYTES = 1024 * MIB;

export interface ShellRequest extends Recording {
  owner: Parameters<Sandbox['open']>[0];
  /** An ID can be used again after an erasure, and the new run must not find the old one's scratch files. */
  runId: string;
  command: string;
  timeoutMs: number;
  /** How much of each end of the output is kept. */
  keptBytes: number;
}

export interface ShellResult extends Changes {
  output: CommandOutput;
  exitCode: number;
  exceeded: SandboxResult['exceeded'] | 'time' | 'output';
}

/** A session and the manifest that its files match. The `stale` paths differ from it, and must be restored. */
interface Copy {
  session: SandboxSession;
  holds: Manifest;
  stale: Set<string>;
}

/**
 * Runs commands on workspaces. The stored manifest is authoritative. A session is a cache of it, brought up to date
 * before each command. So a command can run again from the same manifest, here or on another worker.
 */
export class Shell {
  /** The commands that are running and the sessions that are closing. */
  private readonly pending = new Set<Promise<unknown>>();
  private isClosed = false;
  /** A session is taken out while it is in use, so two attempts at one call never share it. */
  private readonly idle = new LRUCache<string, Copy>({
    max: IDLE_SESSIONS,
    ttl: IDLE_MS,
    ttlAutopurge: true,
    dispose: ({ session }, _key, reason) => {
      if (reason !== 'delete') this.discard(session);
    },
  });

  constructor(
    private readonly sandbox: Sandbox,
    private readonly warn: (message: string) => void,
  ) {}

  /** Throws a DelegateError, or the signal's reason. Nothing has changed then. */
  run(request: ShellRequest): Promise<ShellResult> {
    const result = this.runInSession(request);
    this.track(result.catch(() => undefined));
    return result;
  }

  /** Waits for commands that were aborted to end, and closes every session. */
  async close(): Promise<void> {
    this.isClosed = true;
    for (const { session } of this.idle.values()) this.discard(session);
    this.idle.clear();
    while (this.pending.size > 0) await Promise.all(this.pending);
  }

  private async runInSession(request: ShellRequest): Promise<ShellResult> {
    const { owner, runId, signal } = request;
    const key = JSON.stringify([owner.delegationId, owner.scope, runId]);
    let copy = this.idle.get(key);
    this.idle.delete(key);
    try {
      copy ??= { session: await this.sandbox.open(owner), holds: new Map(), stale: new Set() };
      const { session } = copy;
      await bringUpToDate(copy, request);
      const ending = await runCommand(session, request);
      if (ending.exceeded === 'disk') {
        this.discard(session);
        return { ...ending, written: new Map(), deleted: [], leftOut: [] };
      }
      const changes = await recordChanges(session, request);
      if (this.isClosed) this.discard(session);
      else this.idle.set(key, copyAfter(session, request.manifest, changes));
      return { ...ending, ...changes };
    } catch (error) {
      if (copy) this.discard(copy.session);
      signal.throwIfAborted();
      if (error instanceof DelegateError) throw error;
      this.warn(`The sandbox failed: ${messageOf(error)}`);
      throw new DelegateError(
        'not_configured',
        `The sandbox failed, and no change was recorded: ${messageOf(error)}. Try again, or use the file tools.`,
        { cause: error },
      );
    }
  }

  /** Closes a session in the background. */
  private discard(session: SandboxSession): void {
    const closed = Promise.resolve()
      .then(() => session.close())
      .catch((error: unknown) => this.warn(`A sandbox session could not be closed: ${messageOf(error)}`));
    this.track(closed);
  }

  private track(work: Promise<unknown>): void {
    const tracked = work.finally(() => this.pending.delete(tracked));
    this.pending.add(tracked);
  }
}

async function bringUpToDate(
  { session, holds, stale }: Copy,
  { store, manifest, signal }: Recording,
): Promise<void> {
  const gone = [...holds.keys(), ...stale].filter((path) => !manifest.has(path));
  await mapEach(gone, (path) => session.remove(path));
  const differing = [...manifest].filter(([path, { sha256, executable }]) => {
    const held = holds.get(path);
    return held?.sha256 !== sha256 || held.executable !== executable || stale.has(path);
  });
  await mapEach(differing, async ([path, { sha256, executable = false }]) => {
    signal.throwIfAborted();
    await session.write(path, streamBlob(store, sha256), { executable });
  });
}

async function runCommand(
  session: SandboxSession,
  { command, timeoutMs, keptBytes, signal }: ShellRequest,
): Promise<Omit<ShellResult, keyof Changes>> {
  signal.throwIfAborted();
  const output = new CommandOutput(keptBytes);
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort('time'), timeoutMs);
  const onOutput = (chunk: Uint8Array): void => {
    output.add(chunk);
    if (output.totalBytes > OUTPUT_BYTES) limit.abort('output');
  };
  try {
    const { exitCode, exceeded } = await session.run({
      command,
      signal: AbortSignal.any([signal, limit.signal]),
      onOutput,
    });
    signal.throwIfAborted();
    return { output, exitCode, exceeded: exceeded ?? (limit.signal.reason as 'time' | 'output' | undefined) };
  } finally {
    clearTimeout(timer);
  }
}

/** A change that was not recorded marks its path as stale, so it is undone before the next command. */
function copyAfter(session: SandboxSession, before: Manifest, { written, deleted, leftOut }: Changes): Copy {
  const holds = new Map(before);
  for (const path of deleted) holds.delete(path);
  for (const [path, entry] of written) holds.set(path, entry);
  return { session, holds, stale: new Set(leftOut.map(({ path }) => path)) };
}
