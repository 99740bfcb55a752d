import { createRequire } from 'node:module';
import {
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type CallToolResult,
} from '@modelcontextprotocol/server';
import { isObject } from '../../core/text/json.js';
import type { Chat } from '../library/api.js';
import { PURPOSE, SHORT_DESCRIPTION_BYTES } from '../tool/definition.js';
import type { ServerCallOptions } from '../tool/delegate-tool.js';
import { errorResult, type LogError, toPublicError } from '../tool/error-result.js';
import type { ToolResult } from '../tool/types.js';
import { collectFinished } from './outputs.js';
import { progressNotifier } from './progress.js';

const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string };

/** Where a client may put its model's ID for the call: our own key, then Claude Code's. */
const TOOL_CALL_ID_KEYS = ['tool_call_id', 'claudecode/toolUseId'];

/** A client that loads tools on demand shows its model only this at first. */
const INSTRUCTIONS = `Use the tool "delegate" for long or parallel work. ${PURPOSE} The action "agents" finds an agent for a task.`;

export interface McpSettings {
  /** The protocol does not say what the host has read, so without this every call is tainted. */
  trustedHost: boolean;
  /** The folder that `share_in` reads from, and that outputs are collected into. */
  workspace?: string;
  /** Ends a wait early. The call then returns the current state of the delegations. */
  signal?: AbortSignal;
  /** Receives unexpected errors, whose messages the client does not get. */
  logError: LogError;
}

/** An MCP server with one tool, which acts in `chat`. */
export function createMcpServer(chat: Chat, settings: McpSettings): McpServer {
  const mcp = new McpServer({ name: 'durable-delegate', version }, { instructions: INSTRUCTIONS });
  const { server } = mcp;
  const { logError } = settings;
  server.registerCapabilities({ tools: {} });

  server.setRequestHandler('tools/list', async () => {
    const { name, description, inputSchema } = await chat
      .tool({
        maxDescriptionBytes: SHORT_DESCRIPTION_BYTES,
      })
      .catch((error: unknown) => {
        throw toPublicError(error, logError);
      });
    return { tools: [{ name, description, inputSchema }] };
  });

  // A handler registered for tools/call would never see arguments sent as one JSON string: the SDK
  // rejects those first. The fallback gets each request as it came.
  server.fallbackRequestHandler = async ({ method, params }, { mcpReq }) => {
    if (method !== 'tools/call') {
      throw new ProtocolError(ProtocolErrorCode.MethodNotFound, 'Method not found');
    }
    if (params?.name !== 'delegate') {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'Unknown tool. The only one is "delegate".');
    }
    const options: ServerCallOptions = {
      toolCallId: toolCallIdOf(params._meta),
      signal: settings.signal ? AbortSignal.any([mcpReq.signal, settings.signal]) : mcpReq.signal,
      onProgress: progressNotifier(mcpReq),
      logError,
    };
    const turn = { ...settings, turnId: turnIdOf(params._meta) };
    const result = runTurn(chat, turn, params.arguments ?? {}, options);
    return toMcpResult(await result.catch((error: unknown) => errorResult(error, logError)));
  };
  return mcp;
}

/** Creates a new tool for each call. Only `turnId` links two calls, so that a repeated call runs once. */
async function runTurn(
  chat: Chat,
  { trustedHost, workspace, turnId }: McpSettings & { turnId: string | undefined },
  args: unknown,
  options: ServerCallOptions,
): Promise<ToolResult> {
  const tool = await chat.tool({ tainted: !trustedHost, workspace, turnId });
  const result = await tool.call(args, options);
  if (workspace === undefined) return result;
  return { ...result, content: await collectFinished(chat, workspace, result.content) };
}

function toolCallIdOf(meta: unknown): string | undefined {
  if (!isObject(meta)) return undefined;
  return TOOL_CALL_ID_KEYS.map((key) => meta[key]).find((id) => typeof id === 'string');
}

/** A value that cannot be used is an error, because ignoring it would let a retry start the work again. */
function turnIdOf(meta: unknown): string | undefined {
  const turnId = isObject(meta) ? (meta.turn_id ?? undefined) : undefined;
  if (turnId === undefined || typeof turnId === 'string') return turnId;
  throw new ProtocolError(ProtocolErrorCode.InvalidParams, '_meta.turn_id must be a string.');
}

function toMcpResult({ content, is_error, first_party }: ToolResult): CallToolResult {
  return {
    content: [{ type: 'text', text: JSON.stringify(content) }],
    structuredContent: content,
    isError: is_error,
    _meta: { first_party },
  };
}
