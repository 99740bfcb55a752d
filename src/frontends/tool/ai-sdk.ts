import { jsonSchema, type Tool } from 'ai';
import type { DelegateTool, ToolResult } from './types.js';

/**
 * The tool in the AI SDK's shape, for `generateText` and `streamText`. The host's `output` is the whole
 * `ToolResult`, with its `first_party`; the model sees only the `content`.
 */
export function toAiSdkTool(tool: DelegateTool): Tool<unknown, ToolResult> {
  return {
    description: tool.description,
    // With no validator, the SDK hands over any JSON as the model wrote it.
    inputSchema: jsonSchema(tool.inputSchema),
    execute: (args, { toolCallId, abortSignal }) => tool.call(args, { toolCallId, signal: abortSignal }),
    toModelOutput: ({ output }) => ({ type: output.is_error ? 'error-json' : 'json', value: output.content }),
  };
}
