import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/**
 * A TCP proxy on loopback, in front of `host:port`, that can act as a network which loses everything.
 * A connection that was open or accepted during a silence is never answered again, and never closed.
 */
export async function startSilentProxy(target) {
  const { hostname, port } = new URL(`tcp://${target}`);
  /** Each open connection from a client, with its connection to the target if it has one. */
  const links = new Map();
  let silent = false;

  const server = createServer({ noDelay: true }, (near) => {
    const far = silent ? undefined : connect({ host: hostname, port: Number(port), noDelay: true });
    links.set(near, far);
    near.on('error', () => undefined);
    near.on('close', () => {
      links.delete(near);
      far?.destroy();
    });
    far?.on('error', () => near.destroy());
    if (far) near.pipe(far).pipe(near);
    else near.resume();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  function hangUp() {
    for (const near of links.keys()) near.destroy();
    links.clear();
  }
  return {
    address: `127.0.0.1:${server.address().port}`,
    /** How many connections the clients hold open. */
    connections: () => links.size,
    silence() {
      silent = true;
      for (const [near, far] of links) {
        near.unpipe().resume();
        far?.unpipe().destroy();
      }
    },
    /** New connections work again. */
    restore() {
      silent = false;
    },
    /** Closes every connection, so that the clients make new ones. */
    hangUp,
    close() {
      server.close();
      hangUp();
    },
  };
}
