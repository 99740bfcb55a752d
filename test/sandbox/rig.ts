import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { MIB } from '../../src/core/limits/limits.js';
import type { ManifestEntry } from '../../src/files/manifest.js';
import { openSandbox } from '../../src/sandbox/open-sandbox.js';
import { DEFAULT_SETTINGS, type SandboxSettings } from '../../src/sandbox/settings.js';
import { Shell, type ShellRequest } from '../../src/sandbox/shell.js';
import { readBlob } from '../../src/store/blobs.js';
import { type Files, folderWith, newStore } from '../support/folders.js';

/** Whether to skip the tests that need bubblewrap. In CI they run, and fail, regardless. */
export async function lacksBubblewrap(): Promise<boolean> {
  if (process.env.CI) return false;
  return openSandbox({ ...DEFAULT_SETTINGS, kind: 'bubblewrap' }).then(
    () => false,
    () => true,
  );
}

/** A shell with a cache folder of its own. */
export async function shellWith(settings: Partial<SandboxSettings> = {}) {
  const store = newStore();
  const cache = folderWith();
  vi.stubEnv('TMPDIR', cache);
  const shell = new Shell(
    await openSandbox({ ...DEFAULT_SETTINGS, kind: 'bubblewrap', ...settings }),
    (message) => {
      throw new Error(message);
    },
  );
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await shell.close();
  });

  /** One delegation's workspace, which takes in each command's changes as the journal would. */
  async function workspace(files: Files = {}, delegationId = 'one') {
    const manifest = new Map<string, ManifestEntry>();
    const put = async (path: string, content: string | Uint8Array) =>
      manifest.set(path, await store.put(Buffer.from(content)));
    for (const [path, content] of Object.entries(files)) await put(path, content);

    const attempt = (command: string, more: Partial<ShellRequest> = {}) =>
      shell.run({
        owner: { delegationId, scope: { tenantId: 'acme', agentId: 'main' } },
        runId: 'first',
        store,
        manifest: new Map(manifest),
        ignore: [],
        limits: { maxFiles: 100, maxBytes: 10 * MIB },
        signal: new AbortController().signal,
        timeoutMs: 60_000,
        keptBytes: 4096,
        command,
        ...more,
      });
    async function run(command: string, more: Partial<ShellRequest> = {}) {
      const result = await attempt(command, more);
      for (const path of result.deleted) manifest.delete(path);
      for (const [path, entry] of result.written) manifest.set(path, entry);
      return { ...result, text: result.output.text(4096), written: [...result.written.keys()].sort() };
    }
    const text = async (path: string) => (await readBlob(store, manifest.get(path)!.sha256)).toString();
    return { manifest, put, attempt, run, text };
  }

  const sessions = () => readdirSync(cache).map((name) => join(cache, name));
  return { shell, store, cache, sessions, workspace };
}

/** How many processes of this machine have exactly this command line. */
export function countProcesses(...words: string[]): number {
  return readdirSync('/proc').filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8') === `${words.join('\0')}\0`;
    } catch {
      return false;
    }
  }).length;
}
