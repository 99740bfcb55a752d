import type { ExternalTool, ToolContext } from '../../activities/deployment.js';
import { invalidArguments } from '../../activities/tools/mcp/invalid-arguments.js';
import { isToolContent, type ToolContent } from '../../activities/tools/media/tool-content.js';
import { withToolWorkspace } from '../../activities/tools/tool-workspace.js';
import { classify } from '../../core/capabilities.js';
import { messageOf } from '../../core/errors.js';
import { isObject, type JsonObject } from '../../core/text/json.js';
import { compileSchema } from '../../json-schema/compile-schema.js';
import { runSchemaTask } from '../../json-schema/run-schema-task.js';
import type { StandardSchema, ToolConfig } from './define.js';
import { checkFields, type Place } from './place.js';
import { jsonObject, TOOL } from './shapes.js';

/** What Anthropic, OpenAI and Google all accept. */
const TOOL_NAME = /^[A-Za-z_][\w-]{0,63}$/;

interface Input {
  schema: JsonObject;
  /** The arguments as `execute` is to get them. Throws when they do not conform. */
  parse(args: JsonObject, context: ToolContext): Promise<unknown>;
}

export function readTools(
  entries: Record<string, unknown>,
  builtIn: string[],
  place: Place,
): Map<string, ExternalTool> {
  const tools = new Map<string, ExternalTool>();
  for (const [name, entry] of Object.entries(entries)) {
    const tool = readTool(name, entry, builtIn, place.at(name));
    if (tool) tools.set(name, tool);
  }
  return tools;
}

function readTool(name: string, entry: unknown, builtIn: string[], place: Place): ExternalTool | undefined {
  if (!TOOL_NAME.test(name)) {
    place.error(
      'providers take only names of up to 64 letters, digits, _ and -, which start with a letter or _.',
    );
  } else if ([...builtIn, 'delegate'].includes(name) || name.startsWith('mcp__')) {
    place.error('this name belongs to a built-in tool or to MCP servers. Choose another.');
  }
  const {
    description = '',
    inputSchema = { properties: {} },
    workspace = false,
    timeoutSeconds,
    ...declaration
  } = checkFields(TOOL, entry, place);
  if (!isObject(entry)) return undefined;
  if (entry.description === undefined) place.at('description').error('is missing.');
  if (entry.execute === undefined) {
    place.at('execute').error('is missing. It is a function, so a tool needs a .mjs or .ts configuration.');
  }
  const classification = classify(declaration);
  const { capabilities } = classification;
  if (workspace && !capabilities.includes('local-read') && !capabilities.includes('local-write')) {
    place.at('capabilities').error('a tool with workspace: true needs local-read, local-write or both.');
  }

  let input: Input;
  try {
    input = isStandardSchema(inputSchema)
      ? standardInput(name, inputSchema)
      : jsonSchemaInput(name, inputSchema);
    if (input.schema.type !== 'object') {
      throw new Error('must describe an object: models send named arguments.');
    }
  } catch (error) {
    place.at('inputSchema').error(messageOf(error));
    return undefined;
  }

  async function execute(args: JsonObject, context: ToolContext): Promise<string | ToolContent> {
    const result = await (entry as ToolConfig<unknown>).execute(await input.parse(args, context), context);
    return typeof result === 'string' || isToolContent(result) ? result : asJson(result);
  }

  const spec = { name, description, input_schema: input.schema, ...classification };
  if (!workspace) return { spec: { ...spec, kind: 'external' }, timeoutSeconds, run: execute };
  return {
    spec: { ...spec, kind: 'workspace', alone: true },
    timeoutSeconds,
    async run(args, context, files) {
      if (!files) {
        throw new Error(`${name} did not use the workspace when this delegation began, so it was not run.`);
      }
      return withToolWorkspace(files.workspace, capabilities, (toolWorkspace) =>
        execute(args, { ...context, workspace: toolWorkspace }),
      );
    },
  };
}

/** The tool has already run, so a result that cannot be serialized must not look like a failed call. */
function asJson(result: unknown): string {
  try {
    const json = JSON.stringify(result, (_key, value: unknown) =>
      typeof value === 'bigint' ? String(value) : value,
    ) as string | undefined;
    return json ?? 'null';
  } catch (error) {
    return `The tool ran, but its result cannot be written as JSON: ${messageOf(error)}`;
  }
}

function isStandardSchema(schema: unknown): schema is StandardSchema {
  return (isObject(schema) || typeof schema === 'function') && '~standard' in schema;
}

function standardInput(tool: string, { '~standard': standard }: StandardSchema): Input {
  if (!standard.jsonSchema) {
    throw new Error('cannot be turned into JSON Schema. Use zod 4, or JSON Schema itself.');
  }
  const { $schema, ...schema } = standard.jsonSchema.input({ target: 'draft-07' }) as JsonObject;
  return {
    schema: { type: 'object', ...schema },
    async parse(args) {
      const result = await standard.validate(args);
      if (!result.issues) return result.value;
      const violations = result.issues.map(({ path = [], message }) => {
        const keys = path.map((step) => String(typeof step === 'object' ? step.key : step));
        return keys.length ? `${keys.join('.')}: ${message}` : message;
      });
      throw invalidArguments(tool, violations);
    },
  };
}

function jsonSchemaInput(tool: string, written: unknown): Input {
  const { data } = jsonObject.safeParse(isObject(written) ? JSON.parse(JSON.stringify(written)) : written);
  const holdsSchemas = isObject(written) && Object.values(written).some(isStandardSchema);
  if (!data || holdsSchemas || 'jsonSchema' in data) {
    throw new Error('expected a zod schema, such as z.object({ … }), or plain JSON Schema.');
  }
  const schema = { type: 'object', ...data };
  const compiled = compileSchema(schema);
  if ('error' in compiled) throw new Error(compiled.error);
  return {
    schema,
    async parse(args, { scope, signal }) {
      const { violations } = await runSchemaTask(
        { schema, value: args },
        { tenantId: scope.tenantId, signal },
      );
      if (violations.length) throw invalidArguments(tool, violations);
      return args;
    },
  };
}
