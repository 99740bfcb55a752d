import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { DelegateError, messageOf } from '../../core/errors.js';
import { quote } from '../../core/text/text.js';
import { systemCode } from '../../store/error-code.js';

const ADDRESS = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i;

/** A bare port is on loopback; `:9464` is on every interface, as Prometheus's own programs read it. */
export function readMetricsAddress(written: string): { host: string; port: number } {
  const [, ipv6, name, digits] = ADDRESS.exec(written.trim()) ?? [];
  const port = Number(digits);
  if (port >= 1 && port <= 65_535) {
    return { host: ipv6 ?? (name === '' ? '0.0.0.0' : (name ?? '127.0.0.1')), port };
  }
  const message = `The metrics address ${quote(written)} is neither a port from 1 to 65535 nor host:port, such as 0.0.0.0:9464.`;
  throw new DelegateError('invalid_argument', message);
}

/**
 * Resolves the address to the numeric form that Temporal's exporter needs. Throws if the port is in use, unless
 * this process already `held` it.
 */
export async function claimableAddress(written: string, held: string | undefined): Promise<string> {
  const { host, port } = readMetricsAddress(written);
  try {
    const { address, family } = await lookup(host);
    const numeric = family === 6 ? `[${address}]:${port}` : `${address}:${port}`;
    if (numeric === held) return numeric;
    const probe = createServer((socket) => socket.destroy()).listen(port, address);
    await once(probe, 'listening');
    await once(probe.close(), 'close');
    return numeric;
  } catch (error) {
    const cause = systemCode(error) === 'EADDRINUSE' ? 'the port is in use' : messageOf(error);
    const message = `Cannot serve metrics at ${written.trim()}: ${cause}. Choose another address with --metrics or DELEGATE_METRICS_ADDRESS.`;
    throw new DelegateError('not_configured', message, { cause: error });
  }
}
