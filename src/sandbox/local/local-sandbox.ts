import { messageOf } from '../../core/errors.js';
import type { Sandbox, SandboxSession } from '../sandbox.js';
import type { SandboxSettings } from '../settings.js';
import { LocalSession, type Runner } from './local-session.js';
import { removeAbandonedFolders, type User } from './session-folder.js';

const PROBE_MS = 60_000;
const SWEEP_MS = 10 * 60_000;

export interface LocalKind {
  description: string;
  runner: Runner;
  user?: User | undefined;
  /** A command that succeeds if the sandbox works, and otherwise prints what is wrong. */
  probe: string;
  /** The error for a probe that failed with this message. */
  explain(problem: string): Error;
}

/** A sandbox whose sessions are folders on this machine. */
export function localSandbox(settings: SandboxSettings, kind: LocalKind): Sandbox {
  let sweptAt = 0;
  async function open(): Promise<SandboxSession> {
    if (Date.now() - sweptAt > SWEEP_MS) {
      sweptAt = Date.now();
      await removeAbandonedFolders();
    }
    return LocalSession.open(settings, kind.runner, kind.user);
  }

  async function probe(): Promise<void> {
    const session = await open();
    const chunks: Uint8Array[] = [];
    const command = {
      command: kind.probe,
      signal: AbortSignal.timeout(PROBE_MS),
      onOutput: (chunk: Uint8Array) => void chunks.push(chunk),
    };
    const { exitCode, exceeded } = await session.run(command).finally(() => session.close());
    if (exceeded) throw new Error(`even a trivial command exceeds the limit on ${exceeded}`);
    if (exitCode !== 0) throw new Error(Buffer.concat(chunks).toString().trim() || `exit code ${exitCode}`);
  }

  return {
    description: kind.description,
    open,
    probe: () =>
      probe().catch((error: unknown) => {
        throw kind.explain(messageOf(error).replace(/\.$/, ''));
      }),
  };
}
