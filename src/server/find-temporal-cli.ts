import { chmod, mkdir, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { type FindOptions, findProgram } from '../programs/find-program.js';
import { executableName, run, TIME_LIMIT_MS } from '../programs/install-program.js';

export type { OnProgress } from '../programs/find-program.js';

const EXECUTABLE = executableName('temporal');

interface TemporalOptions extends FindOptions {
  /** The service that Temporal's SDKs download the CLI from. */
  downloadUrl?: string;
}

/** The path of the Temporal CLI, which is installed into the user's cache if the machine has none. */
export function findTemporalCli({
  downloadUrl = 'https://temporal.download',
  ...options
}: TemporalOptions = {}): Promise<string> {
  const program = {
    title: 'the Temporal CLI',
    command: 'temporal',
    variable: 'TEMPORAL_CLI_PATH',
    folder: 'temporal-cli',
    condaPackage: 'temporalio-cli',
    otherSources: { [new URL(downloadUrl).host]: (folder: string) => download(downloadUrl, folder) },
    howToInstall: 'https://docs.temporal.io/cli',
  };
  return findProgram(program, options);
}

/** The download that Temporal's SDK makes for its test server, without loading the SDK's native runtime. */
async function download(service: string, folder: string): Promise<void> {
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
