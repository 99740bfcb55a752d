/** Starts the HTTP API from a configuration. This file loads the server, so commands import it lazily. */
import type { ConnectOptions } from '../client/types.js';
import { DelegateError } from '../core/errors.js';
import { type HttpApi, serveHttpApi } from '../frontends/http/server.js';
import { type ApiKey, HTTP_LIMITS, type HttpSettings } from '../frontends/http/settings.js';
import { configuredServe } from '../worker/config/load-config.js';
import { note } from './output/terminal.js';

export type StartHttpApi = (connection: ConnectOptions, host: string, port: number) => Promise<HttpApi>;

/** Checks the configuration before anything is started. `ownKeys` are accepted in addition to the configured keys. */
export async function prepareHttpApi(
  file: string | undefined,
  ownKeys: ApiKey[] = [],
): Promise<StartHttpApi> {
  const { keys, webhooks, limits, redact } = await configuredServe({ file });
  const settings: HttpSettings = {
    keys: [...keys, ...ownKeys],
    webhooks,
    limits: { ...HTTP_LIMITS, uploadBytes: limits.maxBytes, uploadFiles: limits.maxFiles },
    onError(error) {
      const text = process.env.DELEGATE_DEBUG ? (error.stack ?? error.message) : error.message;
      note(`error: ${redact(text)}`, 'red');
    },
  };
  if (settings.keys.length === 0) {
    throw new DelegateError(
      'not_configured',
      'The HTTP API needs a key. Set DELEGATE_SERVE_TOKEN, or add serve.keys to the configuration. Make one with: openssl rand -hex 32',
    );
  }
  return (connection, host, port) => serveHttpApi(connection, { ...settings, host, port });
}
