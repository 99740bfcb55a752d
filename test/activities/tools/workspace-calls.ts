import { runWorkspaceCalls, type WorkspaceCalls } from '../../../src/activities/tools/workspace-tools.js';
import type { JsonObject } from '../../../src/core/text/json.js';
import { loadManifest } from '../../../src/files/manifest.js';
import { readBlob } from '../../../src/store/blobs.js';
import { Secrets } from '../../../src/worker/secrets.js';
import { type Files, newStore, seedOf } from '../../support/folders.js';

export const LIMITS = { resultBytes: 65_536, maxFiles: 1000, maxBytes: 100_000_000 };

export const WORKER_KEY = 'sk-of-the-worker-1234';
const secrets = new Secrets({ OPENAI_API_KEY: WORKER_KEY });
export const hideSecrets = (text: string): string => secrets.hide(text);

/** A workspace that keeps what each reply leaves in it. */
export async function workspaceWith(files: Files, limits: Partial<WorkspaceCalls['limits']> = {}) {
  const store = newStore();
  let workspace: WorkspaceCalls['workspace'] = (await seedOf(store, files)).workspace;

  async function reply(calls: [string, JsonObject][], signal = new AbortController().signal) {
    const outcome = await runWorkspaceCalls({
      store,
      workspace,
      calls: calls.map(([tool, args]) => ({ tool, args })),
      limits: { ...LIMITS, ...limits },
      signal,
      hideSecrets,
    });
    workspace = outcome.workspace;
    return outcome;
  }

  return {
    store,
    reply,
    /** The result's text, after `error: ` when it is one. */
    async call(tool: string, args: JsonObject): Promise<string> {
      const { text, is_error } = (await reply([[tool, args]])).results[0]!;
      return is_error ? `error: ${text}` : text;
    },
    bytes: async (path: string) => readBlob(store, (await loadManifest(store, workspace)).get(path)!.sha256),
  };
}

export const utf16le = (text: string): Buffer => Buffer.from(text, 'utf16le');
export const utf16be = (text: string): Buffer => utf16le(text).swap16();
export const latin1 = (text: string): Buffer => Buffer.from(text, 'latin1');
