import type { McpServer } from '@modelcontextprotocol/server';
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio';

/** Serves until the client closes its end, or sends a message too large to hold. */
export async function serveOverStdio(
  createServer: () => McpServer,
  onError: (error: Error) => void,
): Promise<void> {
  const transport = new StdioServerTransport();
  serveStdio(createServer, { transport, onerror: onError });
  await new Promise<void>((resolve) => {
    const closeServer = transport.onclose;
    transport.onclose = () => {
      closeServer?.();
      resolve();
    };
  });
}
