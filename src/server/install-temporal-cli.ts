import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { preview } from '../core/text/text.js';

export const EXECUTABLE = process.platform === 'win32' ? 'temporal.exe' : 'temporal';

const TIME_LIMIT_MS = 20 * 60_000;

/**
 * Has `fill` install beside `prefix`, then moves the result into place in one step. So an interrupted
 * installation is never taken for a whole one, and of two at once the first to finish stays.
 */
export async function installInto(prefix: string, fill: (folder: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(prefix), { recursive: true });
  await removeAbandoned(prefix);
  const scratch = await mkdtemp(`${prefix}.partial-`);
  const folder = join(scratch, 'prefix');
  const isInstalled = (): boolean => existsSync(join(prefix, 'bin', EXECUTABLE));
  try {
    await fill(folder);
    await run(join(folder, 'bin', EXECUTABLE), ['--version']);
    await rename(folder, prefix).catch(async () => {
      if (isInstalled()) return;
      await rm(prefix, { recursive: true, force: true });
      await rename(folder, prefix);
    });
  } catch (error) {
    if (!isInstalled()) throw error;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function removeAbandoned(prefix: string): Promise<void> {
  for (const name of await readdir(dirname(prefix))) {
    if (!name.startsWith(`${basename(prefix)}.partial-`)) continue;
    const path = join(dirname(prefix), name);
    const entry = await stat(path).catch(() => undefined);
    if (entry && Date.now() - entry.mtimeMs > 2 * TIME_LIMIT_MS) {
      await rm(path, { recursive: true, force: true });
    }
  }
}

export async function installWithConda(conda: string, folder: string, env: NodeJS.ProcessEnv): Promise<void> {
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await run(conda, ['create', '--yes', '--quiet', '--prefix', folder, ...channel, 'temporalio-cli'], env);
}

/** The download that Temporal's SDK makes for its test server, without loading the SDK's native runtime. */
export async function download(service: string, folder: string): Promise<void> {
  const sdk = createRequire(import.meta.url)('@temporalio/client/package.json') as { version: string };
  const query = new URLSearchParams({
    arch: process.arch === 'x64' ? 'amd64' : process.arch,
    platform: process.platform === 'win32' ? 'windows' : process.platform,
    format: 'tar.gz',
    'sdk-name': 'sdk-typescript',
    'sdk-version': sdk.version,
  });
  const offer = await get(`${service}/cli/default?${query.toString()}`, 30_000);
  const { archiveUrl } = (await offer.json()) as { archiveUrl: string };
  const { body } = await get(archiveUrl, TIME_LIMIT_MS);

  const bin = join(folder, 'bin');
  const archive = join(folder, 'temporal.tar.gz');
  await mkdir(bin, { recursive: true });
  await writeFile(archive, body ?? '');
  await run('tar', ['-xf', archive, '-C', bin, EXECUTABLE]);
  await chmod(join(bin, EXECUTABLE), 0o755);
  await rm(archive);
}

async function get(url: string, timeoutMs: number): Promise<Response> {
  const response = await fetch(url, { signal: AbortSignal.timeout(timeoutMs) }).catch((cause: unknown) => {
    throw new Error(`${new URL(url).host} cannot be reached`, { cause });
  });
  if (!response.ok) throw new Error(`${new URL(url).host} answered ${response.status}`);
  return response;
}

function run(program: string, args: string[], env = process.env): Promise<void> {
  return new Promise((resolve, reject) => {
    execFile(program, args, { env, timeout: TIME_LIMIT_MS }, (error, _stdout, stderr) => {
      if (error) reject(new Error(preview(stderr.slice(-300) || error.message, 300), { cause: error }));
      else resolve();
    });
  });
}
