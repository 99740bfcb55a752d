import type { Tool } from '@modelcontextprotocol/client';
import { KIB } from '../../../core/limits/limits.js';
import { isObject } from '../../../core/text/json.js';
import { preview, quote } from '../../../core/text/text.js';
import { compileSchema } from '../../../json-schema/compile-schema.js';

/** A server's schemas are generated, and may be larger than one that a caller writes. */
const LIMITS = { schemaBytes: 256 * KIB, schemaDepth: 100 };
const SIMPLE_TYPES: unknown[] = ['string', 'number', 'integer', 'boolean', 'object'];

/** What is wrong with a value. A schema that does not compile finds no fault. */
export function violationsOf(schema: unknown, value: unknown): string[] {
  const compiled = compileSchema(schema, LIMITS);
  return 'check' in compiled ? compiled.check(value) : [];
}

/**
 * The tool with an input schema that compiles, because a provider rejects a whole request for one that does
 * not. Gives `undefined` if the schema cannot be saved.
 */
export function withUsableSchema(tool: Tool, warn: (message: string) => void): Tool | undefined {
  const compiled = compileSchema(tool.inputSchema, LIMITS);
  if ('check' in compiled) return tool;
  const inputSchema = loosened(tool.inputSchema);
  const isUsable = inputSchema !== undefined && compiles(inputSchema);
  const outcome = isUsable ? 'is offered with a looser input schema' : 'is left out';
  warn(`lists the tool ${quote(tool.name)}, which ${outcome}. ${compiled.error}`);
  return isUsable ? { ...tool, inputSchema } : undefined;
}

/** Keeps the properties that compile. The model gets each of the others in words, and the server checks it. */
function loosened({
  properties,
  required,
  $defs,
  definitions,
}: Tool['inputSchema']): Tool['inputSchema'] | undefined {
  if (!properties) return undefined;
  const shared = { ...(isObject($defs) && { $defs }), ...(isObject(definitions) && { definitions }) };
  const base = { type: 'object' as const, ...(compiles(shared) && shared) };
  const entries = Object.entries(properties).map(([name, schema]) => {
    if (compiles({ ...base, properties: { [name]: schema } })) return [name, schema] as const;
    const type = isObject(schema) && SIMPLE_TYPES.includes(schema.type) && { type: schema.type as string };
    return [name, { ...type, description: preview(JSON.stringify(schema), 2000) }] as const;
  });
  return {
    ...base,
    properties: Object.fromEntries(entries),
    ...(required && { required: [...new Set(required)] }),
  };
}

function compiles(schema: object): boolean {
  return 'check' in compileSchema(schema, LIMITS);
}
