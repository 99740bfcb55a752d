import { realpathSync, statSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { MIB } from '../../core/limits/limits.js';
import { isObject } from '../../core/text/json.js';
import { quote } from '../../core/text/text.js';
import { cleanPath, parentsOf, pathFault, pathWithin } from '../../files/paths.js';
import type { Sandbox } from '../../sandbox/sandbox.js';
import { DEFAULT_SETTINGS, type SandboxSettings } from '../../sandbox/settings.js';
import type { Loading } from './loading.js';
import { checkFields, type Place } from './place.js';
import { MCP_SERVER } from './shapes.js';
import { expansion } from './variables.js';

const atLeast = (least: number) => z.int().min(least, `must be at least ${least}`);

const SANDBOX = {
  kind: z.enum(['bubblewrap', 'just-bash'], 'must be "bubblewrap" or "just-bash"'),
  mounts: z.record(z.string(), z.string()),
  env: MCP_SERVER.env,
  memoryBytes: atLeast(16 * MIB),
  maxProcesses: atLeast(4),
  diskBytes: atLeast(MIB),
};

/** These are hidden individually, in case the project's folder is mounted and so cannot be hidden as a whole. */
const PROJECT_FILES = ['.env', '.mcp.json', '.delegate', '.claude', 'agents'];

/** `ownPaths` are the configuration's file and the store, which no command may see. */
export function readSandbox(
  entry: unknown,
  ownPaths: string[],
  loading: Loading,
): SandboxSettings | Sandbox | undefined {
  if (entry === undefined) return undefined;
  const place = loading.root.at('sandbox');
  if (isObject(entry) && ('open' in entry || 'probe' in entry)) {
    if (typeof entry.open !== 'function' || typeof entry.probe !== 'function') {
      place.error('a Sandbox of your own needs the methods probe and open.');
    }
    return entry as unknown as Sandbox;
  }

  const { kind = 'bubblewrap', mounts = {}, env = {}, ...limits } = checkFields(SANDBOX, entry, place);
  if (isObject(entry) && entry.kind === undefined) {
    place.at('kind').error('is missing. Choose "bubblewrap" or "just-bash".');
  }
  for (const [name, value] of Object.entries(env)) {
    if (!/^[A-Za-z_]\w*$/.test(name) || value.includes('\0')) {
      place.at('env', name).error('cannot be an environment variable.');
    }
  }

  const variables = expansion(loading.env);
  const folders = [loading.folder, loading.cwd];
  const settings = {
    ...DEFAULT_SETTINGS,
    ...limits,
    kind,
    env: variables.values(env),
    mounts: readMounts(variables.values(mounts), place.at('mounts'), ownPaths, loading),
    hidden: [
      ...ownPaths,
      ...folders,
      ...folders.flatMap((folder) => PROJECT_FILES.map((name) => join(folder, name))),
    ],
  };
  for (const name of variables.missing) {
    loading.reportMissing(`${place.label}: the variable ${name} is not set.`);
  }
  return settings;
}

function readMounts(
  written: Record<string, string>,
  at: Place,
  ownPaths: string[],
  loading: Loading,
): Record<string, string> {
  const mounts = new Map<string, string>();
  for (const [name, source] of Object.entries(written)) {
    const place = cleanPath(name);
    const fault = pathFault(name) ?? (place === '' ? 'is the workspace itself' : undefined);
    const overlapping = [...mounts.keys()].find(
      (other) => other === place || parentsOf(other).includes(place) || parentsOf(place).includes(other),
    );
    const folder = source === '' ? undefined : realFolder(resolve(loading.folder, source));
    if (fault !== undefined) {
      at.at(name).error(`${fault}. Name a folder in the workspace, such as node_modules.`);
    } else if (overlapping !== undefined) at.at(name).error(`overlaps the mount ${quote(overlapping)}.`);
    else if (folder === undefined) {
      loading.reportMissing(`${at.at(name).label}: ${quote(source)} is not a folder on this machine.`);
    } else if (isPrivate(folder, ownPaths)) {
      at.at(name).error("is the worker's store, home or temporary folder, which no command may see.");
    } else mounts.set(place, folder);
  }
  return Object.fromEntries(mounts);
}

/** A folder inside a mount can be hidden, but the mount itself cannot. */
function isPrivate(folder: string, ownPaths: string[]): boolean {
  const own = ownPaths.flatMap((path) => realFolder(path) ?? []);
  return (
    own.some((path) => pathWithin(path, folder) !== undefined) ||
    [homedir(), tmpdir()].map(realFolder).includes(folder)
  );
}

function realFolder(path: string): string | undefined {
  try {
    return statSync(path).isDirectory() ? realpathSync(path) : undefined;
  } catch {
    return undefined;
  }
}
