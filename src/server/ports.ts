import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createServer } from 'node:net';
import { DelegateError, messageOf } from '../core/errors.js';

export const LOOPBACK = '127.0.0.1';
/** Where the HTTP API listens by default. */
export const SERVE_PORT = 8378;

/** Checks that the ports are free, and picks a different free one for each 0. */
export async function claimPorts(wanted: number[]): Promise<number[]> {
  const listeners = wanted.map((port) => ({ port, server: createServer((socket) => socket.destroy()) }));
  try {
    for (const { port, server } of listeners) {
      try {
        await once(server.listen(port, LOOPBACK), 'listening');
      } catch (cause) {
        const busy = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
        const message = busy
          ? `Port ${port} is in use. Stop what listens there, or choose another port.`
          : `Port ${port} cannot be used (${messageOf(cause)}). Choose another port.`;
        throw new DelegateError('invalid_argument', message, { cause });
      }
    }
    return listeners.map(({ server }) => (server.address() as AddressInfo).port);
  } finally {
    await Promise.all(listeners.map(({ server }) => new Promise((closed) => server.close(closed))));
  }
}
