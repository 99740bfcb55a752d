import { once } from 'node:events';
import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { DelegateError, messageOf } from '../core/errors.js';
import { KIB, MIB } from '../core/limits/limits.js';

/** The largest task and schema fit even if every character is escaped. */
export const BODY_BYTES = 4 * MIB;
/** Four IDs of 1,000 emoji each fit, percent-encoded. */
export const HEADER_BYTES = 64 * KIB;

/** Starts listening, and returns the server's URL. Port 0 picks any free port. */
export async function listen(server: Server, host: string, port: number): Promise<string> {
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    const message = `Cannot listen on ${host}, port ${port} (${messageOf(cause)}). Choose another --host or --port.`;
    throw new DelegateError('invalid_argument', message, { cause });
  });
  return `http://${asInUrl(host)}:${(server.address() as AddressInfo).port}`;
}

export function asInUrl(host: string): string {
  const name = host.toLowerCase().replace(/^::ffff:(?=\d+\.)/, '');
  return isIPv6(name) ? `[${name}]` : name;
}
