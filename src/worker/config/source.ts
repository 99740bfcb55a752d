import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, extname, isAbsolute, join, relative, resolve } from 'node:path';
import { DelegateError, messageOf } from '../../core/errors.js';
import { isObject } from '../../core/text/json.js';
import { preview } from '../../core/text/text.js';
import { Secrets } from '../secrets.js';
import { readJsonFile } from './read-json.js';
import { readTextFile } from './read-text.js';

const FILE_NAMES = ['ts', 'mts', 'mjs', 'js', 'json'].map((extension) => `delegate.config.${extension}`);

/** A configuration as it was written, not yet checked. */
export interface Source {
  value: unknown;
  file: string | undefined;
  /** Its name in error messages. */
  name: string;
  /** The folder that its relative paths are resolved against. */
  folder: string;
}

/** The given file, or the one in `cwd`, or an empty configuration. */
export async function readSource(
  given: string | undefined,
  cwd: string,
  env: NodeJS.ProcessEnv,
): Promise<Source> {
  const file = given === undefined ? findFile(cwd) : resolve(cwd, given);
  if (file === undefined) return { value: {}, file, name: 'configuration', folder: cwd };
  const name = shortPath(file, cwd);
  const value = /^\.[cm]?[jt]s$/.test(extname(file))
    ? await runModule(file, name, env)
    : await readJsonFile(file, name);
  return { value, file, name, folder: dirname(file) };
}

export function shortPath(path: string, cwd: string): string {
  const short = relative(cwd, path);
  return !short || short.startsWith('..') || isAbsolute(short) ? path : short;
}

function findFile(folder: string): string | undefined {
  const found = FILE_NAMES.filter((name) => existsSync(join(folder, name)));
  if (found.length > 1) {
    const message = `Found ${found.join(' and ')}. Keep one, or choose one with --config.`;
    throw new DelegateError('invalid_argument', message);
  }
  return found[0] && join(folder, found[0]);
}

async function runModule(file: string, name: string, env: NodeJS.ProcessEnv): Promise<unknown> {
  const code = await readTextFile(file, name);
  const { createJiti } = await import('jiti');
  // The cache would leave a copy of the file, and of any key in it, in a shared folder.
  const jiti = createJiti(file, {
    fsCache: false,
    moduleCache: false,
    interopDefault: false,
    alias: fallbackImports(file),
  });
  let value: unknown;
  try {
    const exports: unknown = await jiti.evalModule(code, {
      filename: file,
      async: true,
      forceTranspile: true,
    });
    value = isObject(exports) && exports.__esModule ? await exports.default : exports;
  } catch (error) {
    const cause = new Secrets(env).redact(messageOf(error).replace(/\nRequire stack:[\s\S]*/, ''));
    throw new DelegateError('invalid_argument', `${name}: cannot be loaded: ${preview(cause, 500)}`);
  }
  if (isObject(value)) return value;
  throw new DelegateError('invalid_argument', `${name}: must export an object: export default { … }.`);
}

/**
 * Lets a configuration import these packages in a folder where they are not installed, by using the command's
 * copies.
 */
function fallbackImports(file: string): Record<string, string> {
  const names = ['durable-delegate/worker', 'durable-delegate/testing', 'zod'];
  const missing = names.filter((name) => locate(name, file) === undefined);
  return Object.fromEntries(missing.map((name) => [name, locate(name, import.meta.url) ?? name]));
}

function locate(name: string, from: string): string | undefined {
  try {
    return createRequire(from).resolve(name);
  } catch {
    return undefined;
  }
}
