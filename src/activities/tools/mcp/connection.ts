/** The MCP SDK is loaded through this module alone, which is imported when a first server is needed. */
import { setImmediate as nextTick } from 'node:timers/promises';
import {
  type CallToolResult,
  Client,
  ProtocolError,
  SdkHttpError,
  type Tool,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import pLimit from 'p-limit';
import { messageOf } from '../../../core/errors.js';
import { LONGEST_TIMER_MS, MIB } from '../../../core/limits/limits.js';
import type { JsonObject } from '../../../core/text/json.js';
import type { McpEntry, StdioAddress } from './entry.js';
import { HttpTransport, STREAM_ENDED } from './http-transport.js';
import { repairAnswers, withStructuredContent } from './lenient-messages.js';
import { keepListening } from './listen.js';
import { INSIDE_WORKER } from './self.js';
import { withUsableSchema } from './tool-schemas.js';

/** A package runner may have to fetch the server first. */
const HANDSHAKE_MS = 120_000;
const STDERR_KEPT = 8192;

export type CallOutcome =
  | { result: CallToolResult }
  /** The server has forgotten the session, and so rejected the call without running it. */
  | { expired: true }
  /** No answer came. The call may or may not have run. */
  | { lost: string };

export interface Connection {
  serverName: string | undefined;
  /** The tools that can be used. Listings finish in the order in which they were asked for. */
  listTools(): Promise<Tool[]>;
  /** Throws when the server answers with an error, and on an abort. */
  call(tool: Tool, args: JsonObject, signal: AbortSignal): Promise<CallOutcome>;
  close(): Promise<void>;
}

interface Listeners {
  /** Ends an attempt to connect or to list. */
  signal: AbortSignal;
  /** The connection takes no more calls, and closes itself. */
  onLost: () => void;
  onToolsChanged: () => void;
  /** The message continues a sentence that begins with the server's name. */
  warn: (message: string) => void;
}

export async function openConnection(
  address: McpEntry['transport'],
  listeners: Listeners,
): Promise<Connection> {
  let stderr = '';
  const transport =
    'url' in address
      ? new HttpTransport(address)
      : stdioTransport(address, (text) => (stderr += stderr.length < STDERR_KEPT ? text : ''));
  // The SDK leaves out a tool with a malformed `x-mcp-header`, and tells only its logger.
  const logger = { warn: (message: unknown) => listeners.warn(`has a fault: ${String(message)}`) };
  const client = new Client(
    { name: 'durable-delegate-worker', version: '1' },
    // Over stdio, asking for the newer protocol would start every server twice.
    { versionNegotiation: { mode: 'url' in address ? 'auto' : 'legacy' }, logger },
  );
  const closed = new AbortController();
  client.onclose = () => {
    closed.abort();
    listeners.onLost();
  };
  const inTurn = pLimit(1);
  const onToolsChanged = (): void => {
    // A listing that has yet to start will see this change too.
    if (inTurn.pendingCount === 0) listeners.onToolsChanged();
  };
  client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);

  const options = { signal: listeners.signal, timeout: HANDSHAKE_MS };
  const abandon = (): void => void transport.close();
  listeners.signal.addEventListener('abort', abandon);
  try {
    listeners.signal.throwIfAborted();
    await client.connect(transport, options);
  } catch (error) {
    await transport.close();
    throw new Error([describe(error), stderr.trim()].filter(Boolean).join('. It wrote: '), { cause: error });
  } finally {
    listeners.signal.removeEventListener('abort', abandon);
  }

  repairAnswers(transport, listeners.warn);
  void keepListening(client, onToolsChanged, closed.signal);

  async function listTools(): Promise<Tool[]> {
    const { tools } = await client.listTools(undefined, { ...options, cacheMode: 'refresh' });
    const usable: (Tool | undefined)[] = [];
    for (const tool of tools) {
      // Compiling hundreds of schemas in one go would hold up heartbeats.
      await nextTick();
      usable.push(await withUsableSchema(tool, listeners.warn));
    }
    return usable.filter((tool) => tool !== undefined);
  }

  const hasSession = 'sessionId' in transport && transport.sessionId !== undefined;
  let inFlight = 0;
  let isExpired = false;
  return {
    serverName: client.getServerVersion()?.name,
    listTools: () => inTurn(listTools),
    async call(tool, args, signal) {
      inFlight++;
      try {
        // Given the definition, the SDK never sends a call a second time by itself.
        // The SDK cannot be told to have no timeout.
        const request = { signal, timeout: LONGEST_TIMER_MS, toolDefinition: tool };
        const result = await client.callTool({ name: tool.name, arguments: args }, request);
        return { result: withStructuredContent(result) };
      } catch (error) {
        signal.throwIfAborted();
        const outcome = outcomeOf(error, hasSession);
        if ('expired' in outcome) {
          isExpired = true;
          listeners.onLost();
        }
        return outcome;
      } finally {
        // Close only after the last call, so that each gets its own rejection and is known not to have run.
        if (--inFlight === 0 && isExpired) await transport.close();
      }
    },
    close: () => transport.close(),
  };
}

/** The server gets its entry's variables and a few harmless ones, such as PATH: never the worker's keys. */
function stdioTransport(address: StdioAddress, onOutput: (text: string) => void): StdioClientTransport {
  const transport = new StdioClientTransport({
    ...address,
    env: { ...address.env, ...INSIDE_WORKER },
    stderr: 'pipe',
    // The default is less than one picture of the largest size takes, when structured content repeats it.
    maxBufferSize: 24 * MIB,
  });
  transport.stderr?.on('data', (chunk: Buffer) => onOutput(chunk.toString()));
  return transport;
}

/** Throws an error that is the server's own answer. */
function outcomeOf(error: unknown, hasSession: boolean): CallOutcome {
  if (error instanceof ProtocolError && error.data !== STREAM_ENDED) throw error;
  if (error instanceof SdkHttpError && error.status < 500) {
    // The protocol says 404; many servers say 400.
    if (hasSession && (error.status === 404 || error.status === 400)) return { expired: true };
    throw error;
  }
  return { lost: describe(error) };
}

/** Adds the root cause, because "fetch failed" alone does not say what went wrong. */
function describe(error: unknown): string {
  let root = error;
  while (root instanceof Error && root.cause instanceof Error) root = root.cause;
  return root === error ? messageOf(error) : `${messageOf(error)} (${messageOf(root)})`;
}
