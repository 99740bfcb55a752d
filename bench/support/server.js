// The server that `delegate dev` embeds. The command also runs a worker, so this alone is taken from
// inside the package; all else goes through its public entry points.
export { startServer } from '../../dist/server/embedded-server.js';
