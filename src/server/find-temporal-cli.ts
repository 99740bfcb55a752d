import { accessSync, constants, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import { DelegateError, messageOf } from '../core/errors.js';
import { download, EXECUTABLE, installInto, installWithConda } from './install-temporal-cli.js';

export type OnProgress = (message: string) => void;

const CONDA_PROGRAMS = ['micromamba', 'mamba', 'conda'];

export interface FindOptions {
  /** Hears of an installation, which takes a while. By default it is told on standard error. */
  onProgress?: OnProgress;
  env?: NodeJS.ProcessEnv;
  /** The service that Temporal's SDKs download the CLI from. */
  downloadUrl?: string;
}

/** The path of the Temporal CLI, which is installed into the user's cache if the machine has none. */
export async function findTemporalCli({
  onProgress = (message) => process.stderr.write(`${message}\n`),
  env = process.env,
  downloadUrl = 'https://temporal.download',
}: FindOptions = {}): Promise<string> {
  if (env.TEMPORAL_CLI_PATH) {
    if (isProgram(env.TEMPORAL_CLI_PATH)) return resolve(env.TEMPORAL_CLI_PATH);
    throw new DelegateError(
      'not_configured',
      `TEMPORAL_CLI_PATH is ${env.TEMPORAL_CLI_PATH}, which is not a program. Point it at the Temporal CLI, or unset it.`,
    );
  }

  const prefix = join(cacheFolder(env), 'durable-delegate', 'temporal-cli');
  const cached = join(prefix, 'bin', EXECUTABLE);
  const found = onPath('temporal', env) ?? (isProgram(cached) ? cached : undefined);
  if (found) return found;

  const conda = CONDA_PROGRAMS.map((name) => onPath(name, env)).find(Boolean);
  const sources = new Map<string, (folder: string) => Promise<void>>();
  if (conda) sources.set('conda-forge', (folder) => installWithConda(conda, folder, env));
  sources.set(new URL(downloadUrl).host, (folder) => download(downloadUrl, folder));

  const failures: string[] = [];
  for (const [source, fill] of sources) {
    onProgress(`Installing the Temporal CLI from ${source} into ${prefix}. This happens once…`);
    const started = Date.now();
    const ticker = setInterval(() => {
      onProgress(`Still installing (${Math.round((Date.now() - started) / 1000)} s)…`);
    }, 5000);
    try {
      await installInto(prefix, fill);
      onProgress('Installed the Temporal CLI.');
      return cached;
    } catch (error) {
      failures.push(`  ${source}: ${messageOf(error)}`);
    } finally {
      clearInterval(ticker);
    }
  }
  throw new DelegateError(
    'not_configured',
    [
      'The Temporal CLI is not on this machine, and could not be installed.',
      ...failures,
      'Install it (https://docs.temporal.io/cli), then put `temporal` on the PATH or set TEMPORAL_CLI_PATH.',
    ].join('\n'),
  );
}

/** The XDG specification has a relative `XDG_CACHE_HOME` ignored. */
function cacheFolder({ XDG_CACHE_HOME = '' }: NodeJS.ProcessEnv): string {
  return isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), '.cache');
}

function onPath(name: string, env: NodeJS.ProcessEnv): string | undefined {
  const file = process.platform === 'win32' ? `${name}.exe` : name;
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, file)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
