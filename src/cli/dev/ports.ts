import { claimPorts } from '../../server/ports.js';
import { lastPorts } from './folder.js';

export interface PortFlags {
  port?: number;
  uiPort?: number;
  /** Prefer Temporal's default ports over the ones that this folder used last. */
  usualPorts?: boolean;
}

const USUAL = { port: 7233, ui_port: 8233 };

/**
 * A port that a flag names must be free. If a preferred port is taken, any free one is used, so that several folders
 * can each run a `dev`.
 */
export async function choosePorts(asked: PortFlags): Promise<{ port: number; uiPort: number }> {
  const preferred = asked.usualPorts ? USUAL : lastPorts();
  const port = asked.port ?? (await ifFree(preferred.port, asked.uiPort));
  const uiPort = asked.uiPort ?? (await ifFree(preferred.ui_port, port));
  const [freePort = port, freeUiPort = uiPort] = await claimPorts([port, uiPort]);
  return { port: freePort, uiPort: freeUiPort };
}

async function ifFree(port: number, taken: number | undefined): Promise<number> {
  if (port === taken) return 0;
  return claimPorts([port]).then(
    () => port,
    () => 0,
  );
}
