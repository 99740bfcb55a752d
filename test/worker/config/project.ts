import { expect, onTestFinished } from 'vitest';
import type { Deployment, ToolContext } from '../../../src/activities/deployment.js';
import type { DelegateError } from '../../../src/core/errors.js';
import type { Config } from '../../../src/worker/config/define.js';
import { loadConfig } from '../../../src/worker/config/load-config.js';
import { openDeployment } from '../../../src/worker/open-deployment.js';
import { folderWith } from '../../support/folders.js';

/** A default model that nothing connects to. */
export const MODEL_ENV = { DELEGATE_MODEL: 'local/small', DELEGATE_BASE_URL: 'http://127.0.0.1:1/v1' };

/** A folder with these files, removed after the test. An object is written as JSON. */
export function project(files: Record<string, string | Buffer | object> = {}): string {
  const entries = Object.entries(files).map(([path, content]) => {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    return [path, isRaw ? content : JSON.stringify(content)];
  });
  return folderWith(Object.fromEntries(entries));
}

export const agentFile = (name: string, keys = ''): string =>
  `---\nname: ${name}\ndescription: Helps.\n${keys}\n---\nHelp.\n`;

/** The message of the `invalid_argument` that a call is refused with. */
export async function refusal(call: Promise<unknown>): Promise<string> {
  const error = await call.then(
    () => undefined,
    (thrown: DelegateError) => thrown,
  );
  expect(error?.code).toBe('invalid_argument');
  return error!.message;
}

export async function deploy(config: Config, env = {}): Promise<Deployment & { warnings: string[] }> {
  const loaded = await loadConfig({ config, cwd: project(), env: { ...MODEL_ENV, ...env } });
  const warnings = [...loaded.warnings];
  const deployment = await openDeployment(loaded, (message) => warnings.push(message));
  onTestFinished(() => deployment.close());
  return { ...deployment, warnings };
}

export function toolContext(signal = new AbortController().signal): ToolContext {
  const scope = { tenantId: 'acme', agentId: 'assistant', chatId: 'chat' };
  return { scope, metadata: {}, signal, idempotencyKey: 'key', delegationId: 'id' };
}
