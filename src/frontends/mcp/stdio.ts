import { PassThrough } from 'node:stream';
import type { McpServer } from '@modelcontextprotocol/server';
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio';

/** How long requests in flight have to be answered once the input has ended. A long `wait` is not waited for. */
const DRAIN_MS = 5000;

/** Serves until the client closes its end, or sends a message too large to hold. */
export async function serveOverStdio(
  createServer: () => McpServer,
  onError: (error: Error) => void,
): Promise<void> {
  // The SDK drops requests in flight when its input ends, so its input is ended only after they have been answered.
  const input = process.stdin.pipe(new PassThrough(), { end: false });
  const transport = new StdioServerTransport(input, process.stdout);
  serveStdio(createServer, { transport, onerror: onError });

  const unanswered = new Set<unknown>();
  const endIfDone = (): void => {
    if (process.stdin.readableEnded && unanswered.size === 0) input.end();
  };
  const [receive, send] = [transport.onmessage, transport.send.bind(transport)];
  transport.onmessage = (message) => {
    if ('method' in message && 'id' in message) unanswered.add(message.id);
    receive?.(message);
  };
  transport.send = async (message) => {
    await send(message);
    if (!('method' in message) && unanswered.delete(message.id)) endIfDone();
  };
  process.stdin.once('end', () => {
    setImmediate(endIfDone);
    setTimeout(() => input.end(), DRAIN_MS);
  });

  await new Promise<void>((resolve) => {
    const closeServer = transport.onclose;
    transport.onclose = () => {
      closeServer?.();
      resolve();
    };
  });
}
