import { resolve } from 'node:path';
import { z } from 'zod';
import { DelegateError } from '../../core/errors.js';
import { isObject } from '../../core/text/json.js';
import type { Loading } from './loading.js';
import { checkFields, type Findings, placeIn } from './place.js';
import { readSource } from './source.js';

type StoreContext = Pick<Loading, 'folder' | 'cwd' | 'env' | 'root' | 'findings'>;

interface Search {
  file?: string | undefined;
  cwd?: string;
  env?: NodeJS.ProcessEnv;
}

/** A folder's absolute path, or `s3://bucket/prefix`. */
export function readStore(
  config: { store?: string | undefined; archive?: boolean | undefined },
  { folder, cwd, env, root, findings }: StoreContext,
): string {
  const location = config.store || env.DELEGATE_STORE;
  if (!location) {
    // The default folder is lost with its container, which nobody would notice until the archive is needed.
    if (config.archive) root.at('archive').error('needs a permanent store. Set `store`, or DELEGATE_STORE.');
    return resolve(folder, '.delegate/store');
  }
  if (!/^\w{2,}:\/\//.test(location)) return resolve(config.store ? folder : cwd, location);
  if (!/^s3:\/\/[^/]/.test(location)) {
    const place = config.store ? root.at('store') : placeIn('DELEGATE_STORE', findings);
    place.error('must be a folder, or s3://bucket/prefix.');
  }
  return location;
}

/**
 * Returns the store that a worker in this folder would use, without loading the worker's code or checking other
 * keys.
 */
export async function configuredStore(options: Search = {}): Promise<string> {
  return (await findStore(options)).location;
}

/**
 * Like `configuredStore`, but returns `undefined` instead of the default folder, which remote workers may not use.
 */
export async function namedStore(options: Search = {}): Promise<string | undefined> {
  const { location, isNamed } = await findStore(options);
  return isNamed ? location : undefined;
}

async function findStore(options: Search): Promise<{ location: string; isNamed: boolean }> {
  const { file, env = process.env } = options;
  const cwd = resolve(options.cwd ?? '.');
  const { value, name, folder } = await readSource(file, cwd, env);
  const findings: Findings = { errors: [], warnings: [] };
  const root = placeIn(name, findings);
  const config = checkFields({ store: z.string() }, isObject(value) ? { store: value.store } : value, root);
  const location = readStore(config, { folder, cwd, env, root, findings });
  if (findings.errors.length > 0) throw new DelegateError('invalid_argument', findings.errors.join('\n'));
  return { location, isNamed: Boolean(config.store || env.DELEGATE_STORE) };
}
