/** The only module that loads the MCP SDK. It is imported when a first server is needed. */
import {
  type CallToolResult,
  Client,
  type FetchLike,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Agent, fetch } from 'undici';
import { messageOf } from '../../../core/errors.js';
import type { JsonObject } from '../../../core/json.js';
import type { HttpAddress, McpEntry, StdioAddress } from './entry.js';
import { INSIDE_WORKER } from './self.js';

/** The SDK cannot be told to have no timeout, so it gets the longest that a timer takes. */
const NEVER_MS = 2 ** 31 - 1;
/** A package runner may have to fetch the server first. */
const HANDSHAKE_MS = 120_000;
const STDERR_KEPT = 8192;

export type CallOutcome =
  | { result: CallToolResult }
  /** The server has forgotten the session, and so turned the call away without running it. */
  | { expired: true }
  /** No answer came. The call may or may not have run. */
  | { lost: string };

export interface Connection {
  serverName: string | undefined;
  listTools(): Promise<Tool[]>;
  /** Throws when the server answers with an error, and on an abort. */
  call(tool: Tool, args: JsonObject, signal: AbortSignal): Promise<CallOutcome>;
  close(): Promise<void>;
}

interface Listeners {
  signal: AbortSignal;
  onClose: () => void;
  onToolsChanged: () => void;
}

interface Link {
  transport: StdioClientTransport | StreamableHTTPClientTransport;
  lastOutput: () => string;
  release: () => Promise<void>;
}

export async function openConnection(
  address: McpEntry['transport'],
  listeners: Listeners,
): Promise<Connection> {
  const { transport, lastOutput, release } = 'url' in address ? httpLink(address) : stdioLink(address);
  const client = new Client(
    { name: 'durable-delegate-worker', version: '1' },
    // Over stdio, asking for the newer protocol would start every server twice.
    { versionNegotiation: { mode: 'url' in address ? 'auto' : 'legacy' }, logger: {} },
  );
  client.onclose = listeners.onClose;
  client.setNotificationHandler('notifications/tools/list_changed', listeners.onToolsChanged);
  const close = async (): Promise<void> => {
    await transport.close();
    await release();
  };

  const options = { signal: listeners.signal, timeout: HANDSHAKE_MS };
  const abandon = (): void => void close();
  listeners.signal.addEventListener('abort', abandon);
  try {
    listeners.signal.throwIfAborted();
    await client.connect(transport, options);
  } catch (error) {
    await close();
    throw new Error([describe(error), lastOutput()].filter(Boolean).join('. It wrote: '), { cause: error });
  } finally {
    listeners.signal.removeEventListener('abort', abandon);
  }

  return {
    serverName: client.getServerVersion()?.name,
    listTools: async () => (await client.listTools(undefined, { ...options, cacheMode: 'refresh' })).tools,
    async call(tool, args, signal) {
      const hasSession = 'sessionId' in transport && transport.sessionId !== undefined;
      try {
        // Given the definition, the SDK never sends a call a second time by itself.
        const request = { signal, timeout: NEVER_MS, toolDefinition: tool };
        return { result: await client.callTool({ name: tool.name, arguments: args }, request) };
      } catch (error) {
        signal.throwIfAborted();
        const status = error instanceof SdkHttpError ? error.status : undefined;
        // The protocol says 404; many servers say 400.
        if (hasSession && (status === 404 || status === 400)) return { expired: true };
        if (error instanceof ProtocolError || (status !== undefined && status < 500)) throw error;
        return { lost: describe(error) };
      }
    },
    close,
  };
}

/** The server gets its entry's variables and a few harmless ones, such as PATH: never the worker's keys. */
function stdioLink(address: StdioAddress): Link {
  const transport = new StdioClientTransport({
    ...address,
    env: { ...address.env, ...INSIDE_WORKER },
    stderr: 'pipe',
  });
  let output = '';
  transport.stderr?.on('data', (chunk: Buffer) => {
    if (output.length < STDERR_KEPT) output += chunk.toString();
  });
  return { transport, lastOutput: () => output.trim(), release: () => Promise.resolve() };
}

function httpLink({ url, headers }: HttpAddress): Link {
  // By default, fetch gives up on a response after five silent minutes.
  const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  const patientFetch = (input: string | URL, init?: object): unknown => fetch(input, { ...init, dispatcher });
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers },
    fetch: patientFetch as FetchLike,
  });
  return { transport, lastOutput: () => '', release: () => dispatcher.destroy() };
}

/** "fetch failed" says nothing without the error at the bottom of its causes. */
function describe(error: unknown): string {
  let root = error;
  while (root instanceof Error && root.cause instanceof Error) root = root.cause;
  return root === error ? messageOf(error) : `${messageOf(error)} (${messageOf(root)})`;
}
