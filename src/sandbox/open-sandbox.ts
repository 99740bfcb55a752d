import { messageOf } from '../core/errors.js';
import type { FindOptions } from '../programs/find-program.js';
import type { Sandbox } from './sandbox.js';
import { DEFAULT_SETTINGS, type SandboxSettings } from './settings.js';

/** Opens a sandbox and probes it. The built-in sandboxes are imported only here, when one is configured. */
export async function openSandbox(
  chosen: SandboxSettings | Sandbox,
  find: FindOptions = {},
): Promise<Sandbox> {
  const sandbox = 'open' in chosen ? chosen : await builtIn(chosen, find);
  await sandbox.probe();
  return sandbox;
}

async function builtIn(settings: SandboxSettings, find: FindOptions): Promise<Sandbox> {
  return settings.kind === 'bubblewrap'
    ? (await import('./bubblewrap/bubblewrap.js')).bubblewrap(settings, find)
    : (await import('./just-bash.js')).justBash(settings);
}

/**
 * The best built-in sandbox that this machine can run, if there is one, and why each better one cannot run.
 * It installs bubblewrap where a worker would.
 */
export async function detectSandbox(
  find: FindOptions = {},
): Promise<{ kind: SandboxSettings['kind'] | undefined; problems: string[] }> {
  const problems: string[] = [];
  for (const kind of ['bubblewrap', 'just-bash'] as const) {
    try {
      await openSandbox({ ...DEFAULT_SETTINGS, kind }, find);
      return { kind, problems };
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  return { kind: undefined, problems };
}
