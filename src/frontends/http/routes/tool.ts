import { z } from 'zod';
import { createDelegateTool, type ServerCallOptions } from '../../tool/delegate-tool.js';
import type { ToolOptions } from '../../tool/types.js';
import type { Api } from '../admit.js';
import { json, jsonBody, numeric, operation } from '../operation.js';
import { requireWebhook } from '../webhooks.js';

const define = operation({
  method: 'get',
  path: '/v1/tool',
  operationId: 'getTool',
  summary: 'Get the definition of the tool that a model calls',
  request: {
    query: z.strictObject({
      max_description_bytes: numeric(z.int().min(512)).describe(
        "For a provider that limits a tool's description. It is 16,384 by default.",
      ),
    }),
  },
  responses: { 200: json('ToolDefinition', 'The tool, with the agents that this caller may use.') },
});

const body = jsonBody('ToolCallRequest');
const call = operation({
  method: 'post',
  path: '/v1/tool',
  operationId: 'callTool',
  summary: "Run one of the model's calls of the tool",
  request: { body: body.documented },
  responses: { 200: json('ToolResult', 'The result. If the model made a mistake, is_error is true.') },
});

export function addTool(api: Api): void {
  api.openapi(define, async (context) => {
    const maxDescriptionBytes = context.req.valid('query').max_description_bytes;
    const { name, description, inputSchema } = await createDelegateTool(context.var.chat, {
      maxDescriptionBytes,
    });
    return context.json({ name, description, input_schema: inputSchema });
  });

  api.openapi(call, async (context) => {
    const { chat, scope, settings, signal } = context.var;
    const { arguments: args, toolCallId, ...options } = await body.read(context);
    requireWebhook(settings.webhooks, scope.tenantId, options);
    const tool = await createDelegateTool(chat, options as ToolOptions);
    const callOptions: ServerCallOptions = {
      toolCallId: toolCallId ?? undefined,
      signal,
      logError: settings.onError,
    };
    return context.json(await tool.call(args, callOptions));
  });
}
