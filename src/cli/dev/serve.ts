/** The HTTP API of `dev --serve`. */
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { HttpApi } from '../../frontends/http/server.js';
import { claimPorts, LOOPBACK, SERVE_PORT } from '../../server/ports.js';
import { systemCode } from '../../store/error-code.js';
import type { ConfigFlag } from '../flags.js';
import { prepareHttpApi } from '../http-api.js';
import { findTarget } from '../session.js';
import { forgetTemporalSettings } from '../environment.js';
import type { DevStatus } from './control.js';
import { createDevFolder, DEV_FOLDER } from './folder.js';

const KEY_FILE = join(DEV_FOLDER, 'serve-key');

export interface DevApi extends HttpApi {
  keyFile: string;
}

/** Checks the configuration and the port, and returns a function that starts the API once Temporal is up. */
export async function prepareDevApi(
  flags: ConfigFlag & { servePort?: number },
): Promise<(dev: DevStatus) => Promise<DevApi>> {
  const start = await prepareHttpApi(flags.config, [{ key: folderKey() }]);
  if (flags.servePort !== undefined) await claimPorts([flags.servePort]);
  return async ({ address, worker }) => {
    forgetTemporalSettings(process.env);
    const where = { address, taskQueue: worker?.task_queue, config: flags.config };
    const { options } = await findTarget(where, { store: true });
    const [port = 0] = await claimPorts([flags.servePort ?? SERVE_PORT]).catch((error: unknown) => {
      if (flags.servePort !== undefined) throw error;
      return [0];
    });
    return { ...(await start(options, LOOPBACK, port)), keyFile: KEY_FILE };
  };
}

/** Made once for each folder, so that a host's settings outlast a restart. It is never printed. */
function folderKey(): string {
  createDevFolder();
  try {
    const kept = readFileSync(KEY_FILE, 'utf8').trim();
    if (/^[\da-f]{64}$/.test(kept)) return kept;
  } catch (error) {
    if (systemCode(error) !== 'ENOENT') throw error;
  }
  const key = randomBytes(32).toString('hex');
  writeFileSync(KEY_FILE, `${key}\n`, { mode: 0o600 });
  return key;
}
