import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { McpEntry } from '../../activities/tools/mcp/entry.js';
import { messageOf } from '../../core/errors.js';
import { isObject } from '../../core/text/json.js';
import type { Loading } from './loading.js';
import { checkServerNames, type McpReading, readMcpServer } from './mcp-entries.js';
import { type Place, placeIn } from './place.js';
import { readJsonFile } from './read-json.js';
import { shortPath } from './source.js';

export interface McpServers {
  names: string[];
  /** Marks a server as used by the agent at `place`. Returns false if the server is disabled or skipped. */
  use(name: string, place: Place): boolean;
  used(): McpEntry[];
}

/**
 * The servers of the configuration, or else of `.mcp.json`. That file also serves other programs,
 * so an entry of it is checked only when an agent uses it.
 */
export async function readMcpServers(
  configured: Record<string, unknown> | undefined,
  loading: Loading,
): Promise<McpServers> {
  const { entries, place } = configured
    ? { entries: configured, place: loading.root.at('mcpServers') }
    : await readMcpFile(loading);
  const names = Object.keys(entries);
  checkServerNames(names, place);

  const readings = new Map<string, McpReading>();
  const read = (name: string): McpReading => {
    const reading =
      readings.get(name) ??
      readMcpServer(name, entries[name], place.at(name), { ...loading, shared: !configured });
    readings.set(name, reading);
    return reading;
  };
  if (configured) names.forEach(read);

  const used = new Set<McpEntry>();
  return {
    names,
    use(name, at) {
      const reading = read(name);
      if ('entry' in reading) used.add(reading.entry);
      if ('needs' in reading) loading.reportMissing(reading.needs);
      if ('skipped' in reading) {
        at.warn(`the MCP server "${name}" ${reading.skipped}, so its tools are left out.`);
      }
      return !('skipped' in reading);
    },
    used: () => [...used],
  };
}

async function readMcpFile({ folder, cwd, findings }: Loading): Promise<{
  entries: Record<string, unknown>;
  place: Place;
}> {
  const path = join(folder, '.mcp.json');
  const file = placeIn(shortPath(path, cwd), findings);
  try {
    const content = existsSync(path) ? await readJsonFile(path, file.label) : {};
    // Some editors call the key `servers`, and plugins leave it out.
    const key = ['mcpServers', 'servers'].find((name) => isObject(content) && name in content);
    const entries = key && isObject(content) ? content[key] : content;
    if (isObject(entries)) return { entries, place: key ? file.at(key) : file };
    file.error('expected { "mcpServers": { "name": { … } } }.');
  } catch (error) {
    findings.errors.push(messageOf(error));
  }
  return { entries: {}, place: file };
}
