import { resolve } from 'node:path';
import type { McpEntry } from '../../activities/tools/mcp/entry.js';
import { serverKey } from '../../activities/tools/mcp/names.js';
import { startsDelegateMcp } from '../../activities/tools/mcp/self.js';
import { isObject } from '../../core/text/json.js';
import { quote } from '../../core/text/text.js';
import type { Secrets } from '../secrets.js';
import { addressFault, headersFault } from './http-address.js';
import { checkFields, type Fields, nearest, type Place } from './place.js';
import { CALL_SETTINGS, DECLARATION, MCP_SERVER } from './shapes.js';
import { type Expansion, expansion } from './variables.js';

/** A server that can be used, one that is left out on purpose, or the variables that it lacks. */
export type McpReading = { entry: McpEntry } | { skipped: string } | { needs: string } | { broken: true };

export interface McpContext {
  folder: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
  /** Whether other programs read the same file, and so may have keys of their own in it. */
  shared: boolean;
}

export function checkServerNames(names: string[], place: Place): void {
  for (const name of names) {
    const first = names.find((other) => serverKey(other) === serverKey(name)) ?? name;
    if (first !== name) {
      place.at(name).error(`its tools would be named like those of ${quote(first)}. Rename one.`);
    }
  }
}

export function readMcpServer(name: string, written: unknown, place: Place, context: McpContext): McpReading {
  const fields = checkFields(
    MCP_SERVER,
    context.shared ? withoutForeignKeys(written, place) : written,
    place,
  );
  if (!isObject(written)) return { broken: true };
  if (fields.disabled) return { skipped: 'is disabled' };
  const { type, command, args, env, cwd, url, headers, disabled, trustAnnotations, tools, ...declaration } =
    fields;
  const byTool = Object.entries(tools ?? {}).map(
    ([tool, declared]) => [tool, checkFields(CALL_SETTINGS, declared, place.at('tools', tool))] as const,
  );

  const variables = expansion(context.env);
  const transport = readTransport(fields, variables, context.folder);
  if (!transport) {
    place.error('needs either a command (type "stdio") or a url (type "http").');
    return { broken: true };
  }
  if ('command' in transport && startsDelegateMcp([transport.command, ...transport.args], transport.cwd)) {
    return { skipped: 'is `delegate mcp` itself, which a worker never loads' };
  }
  if (variables.missing.size) {
    return { needs: `Set ${[...variables.missing].join(' and ')}, which ${place.label} refers to.` };
  }

  for (const [variable, value] of variables.used) context.secrets.addNamed(variable, value);
  if ('url' in transport) {
    const faults = { url: addressFault(transport.url), headers: headersFault(transport.headers) };
    for (const [key, fault] of Object.entries(faults)) if (fault) place.at(key).error(fault);
    context.secrets.addEndpoint({ baseUrl: transport.url, headers: transport.headers });
  } else {
    context.secrets.addEnvironment(transport.env);
    context.secrets.addArguments(transport.args);
  }
  return {
    entry: {
      name,
      transport,
      declaration,
      byTool: new Map(byTool),
      trustAnnotations: trustAnnotations ?? false,
    },
  };
}

function readTransport(
  { type, command, args = [], env, cwd = '.', url, headers }: Fields<typeof MCP_SERVER>,
  { text, values }: Expansion,
  folder: string,
): McpEntry['transport'] | undefined {
  if (command !== undefined && url === undefined && (type ?? 'stdio') === 'stdio') {
    return {
      command: text(command),
      args: args.map(text),
      env: values(env),
      cwd: resolve(folder, text(cwd)),
    };
  }
  if (url !== undefined && command === undefined && type !== 'stdio') {
    return { url: text(url), headers: values(headers) };
  }
  return undefined;
}

/**
 * Drops other programs' keys with a warning. A likely misspelling of a key that the gate reads is kept, so that it
 * causes an error, because ignoring it would loosen the gate.
 */
function withoutForeignKeys(written: unknown, place: Place): unknown {
  if (!isObject(written)) return written;
  const members = Object.entries(written).filter(([key]) => {
    if (Object.hasOwn(MCP_SERVER, key) || nearest(key, [...Object.keys(DECLARATION), 'tools'])) return true;
    place.at(key).warn('unknown key, ignored.');
    return false;
  });
  return Object.fromEntries(members);
}
