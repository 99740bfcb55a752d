/**
 * The SDK rejects a whole list for one malformed tool, and a whole result for structured content or a picture
 * that is invalid. So answers are repaired before the SDK reads them, and the parts that we check ourselves travel
 * past it in `_meta`.
 */
import type { CallToolResult, JSONRPCMessage, Tool, Transport } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { KIB } from '../../../core/limits/limits.js';
import { isDeeperThan, isObject, parseJson } from '../../../core/text/json.js';
import { cutToBytes, quote } from '../../../core/text/text.js';
import { withoutDataUrl } from '../media/tool-content.js';

const CARRIED = 'durable-delegate/carried';
const DESCRIPTION_BYTES = 64 * KIB;
const ITEM_DEPTH = 200;

const text = z.string().optional().catch(undefined);
const hint = z.preprocess((value) => value ?? undefined, z.boolean().optional());
const itemSchema = z.object({
  name: z.string().min(1),
  title: text,
  description: text,
  inputSchema: z.unknown().optional(),
  outputSchema: z.unknown().optional(),
  // One unreadable hint drops them all, which leaves the tool gated.
  annotations: z
    .object({ readOnlyHint: hint, destructiveHint: hint, idempotentHint: hint, openWorldHint: hint })
    .optional()
    .catch(undefined),
});

type Warn = (message: string) => void;

/** Call this after `connect`, which sets the handler that is wrapped here. */
export function repairAnswers(transport: Transport, warn: Warn): void {
  const deliver = transport.onmessage;
  transport.onmessage = (message, extra) => deliver?.(repaired(message, warn), extra);
}

export function outputSchemaOf(tool: Tool): unknown {
  return tool._meta?.[CARRIED] ?? undefined;
}

export function withStructuredContent(result: CallToolResult): CallToolResult {
  return { ...result, structuredContent: result._meta?.[CARRIED] ?? undefined };
}

function repaired(message: JSONRPCMessage, warn: Warn): JSONRPCMessage {
  if (!('result' in message)) return message;
  const { structuredContent, ...result } = message.result;
  if (Array.isArray(result.content)) result.content = result.content.map(readableBlock);
  if (structuredContent !== undefined) {
    const _meta = { ...result._meta, [CARRIED]: structuredContent };
    return { ...message, result: { ...result, content: result.content ?? [], _meta } };
  }
  if (!Array.isArray(result.tools)) return { ...message, result };
  return {
    ...message,
    result: { ...result, tools: result.tools.flatMap((item) => readTool(item, warn) ?? []) },
  };
}

/** Servers send a picture as a data URL or with no type. We check each ourselves, so a bad one does not fail the result. */
function readableBlock(block: unknown): unknown {
  if (!isObject(block) || block.type !== 'image') return block;
  const data = typeof block.data === 'string' ? withoutDataUrl(block.data) : '';
  const mimeType = typeof block.mimeType === 'string' ? block.mimeType : '';
  return { ...block, mimeType, data: Buffer.from(data, 'base64').toString('base64') };
}

function readTool(item: unknown, warn: Warn): object | undefined {
  const { data } = itemSchema.safeParse(item);
  if (isDeeperThan(item, ITEM_DEPTH)) {
    warn(`lists the tool ${quote(data?.name ?? '')}, which is nested too deeply. It is left out.`);
    return undefined;
  }
  if (!data) {
    warn(`lists a tool with no name, which is left out: ${JSON.stringify(item)}`);
    return undefined;
  }
  const { outputSchema, description, ...tool } = data;
  const inputSchema = objectSchema(tool.inputSchema);
  if (!inputSchema) {
    warn(
      `lists the tool ${quote(tool.name)}, whose input schema does not describe an object. It is left out.`,
    );
    return undefined;
  }
  return {
    ...tool,
    description: description && cutToBytes(description, DESCRIPTION_BYTES),
    inputSchema,
    _meta: { [CARRIED]: outputSchema },
  };
}

/** An input schema in the form that the protocol requires, or `undefined` if no object can satisfy it. */
function objectSchema(listed: unknown): object | undefined {
  const schema = typeof listed === 'string' ? parseJson(listed) : (listed ?? true);
  // PHP writes an empty object as [].
  if (schema === true || (Array.isArray(schema) && schema.length === 0)) return { type: 'object' };
  if (!isObject(schema)) return undefined;
  const { type, properties, required, $schema, ...rest } = schema;
  if (![type ?? 'object'].flat().includes('object')) return undefined;
  return {
    ...(typeof $schema === 'string' && { $schema }),
    type: 'object',
    ...(isObject(properties) && { properties }),
    ...(Array.isArray(required) && { required: required.filter((name) => typeof name === 'string') }),
    ...rest,
  };
}
