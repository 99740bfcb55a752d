import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, type McpServer } from '@modelcontextprotocol/server';
import { DelegateError, messageOf } from '../../core/errors.js';
import { KIB, MIB } from '../../core/limits/limits.js';
import type { Scope } from '../../core/scope.js';
import { admit, type Admission, type Rejection } from './admit.js';

const PATH = '/mcp';
/** The largest task and schema fit even if every character is escaped. */
const maxRequestBodySize = 4 * MIB;
/** Four IDs of 1,000 emoji each fit, percent-encoded. */
const maxHeaderSize = 64 * KIB;

export interface HttpOptions extends Admission {
  host: string;
  /** 0 for any free port. */
  port: number;
  onError: (error: Error) => void;
}

export interface HttpEndpoint {
  url: string;
  /** Drops open requests. Their delegations go on. */
  close(): Promise<void>;
}

/** Streamable HTTP with no sessions: each request brings its own token and scope. */
export async function serveOverHttp(
  createMcpServer: (scope: Scope) => McpServer,
  options: HttpOptions,
): Promise<HttpEndpoint> {
  const { host, port, onError: onerror } = options;

  const serve = async (request: IncomingMessage, response: ServerResponse) => {
    const hostnames = [host, request.socket.localAddress ?? host, ...options.hostnames].map(asInUrl);
    const verdict = admit(request.headersDistinct, { ...options, hostnames });
    if ('status' in verdict) {
      reject(response, verdict);
      return;
    }
    if (request.url?.replace(/\/?(\?.*)?$/, '') !== PATH) {
      reject(response, { status: 404, message: `The MCP endpoint is ${PATH}.` });
      return;
    }
    const handler = createMcpHandler(() => createMcpServer(verdict.scope), { maxRequestBodySize, onerror });
    await toNodeHandler(handler, { maxRequestBodySize, onerror })(request, response);
    await handler.close();
  };

  const server = createServer({ maxHeaderSize }, (request, response) => {
    serve(request, response).catch((cause: unknown) => {
      onerror(new Error(messageOf(cause), { cause }));
      response.destroy();
    });
  });
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    const message = `Cannot listen on ${host}, port ${port} (${messageOf(cause)}). Choose another --host or --port.`;
    throw new DelegateError('invalid_argument', message, { cause });
  });

  return {
    url: `http://${asInUrl(host)}:${(server.address() as AddressInfo).port}${PATH}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

function asInUrl(host: string): string {
  const name = host.toLowerCase().replace(/^::ffff:(?=\d+\.)/, '');
  return isIPv6(name) ? `[${name}]` : name;
}

function reject(response: ServerResponse, { status, message }: Rejection): void {
  response.writeHead(status, {
    'content-type': 'application/json',
    // The body is never read, however large it is.
    connection: 'close',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
  });
  response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: -32000, message } }));
}
