import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { S3 } from '@aws-sdk/client-s3';

const PREFIX = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'durable-delegate', 'seaweedfs');
const CACHED = join(PREFIX, 'bin', 'weed');
const PARTS = ['s3', 'master', 'volume', 'filer'];
const credentials = { accessKeyId: 'test-access-key', secretAccessKey: 'test-secret-key' };

export interface S3Server {
  bucket: string;
  client: S3;
  /** Points the AWS SDK at this server, and at nothing else. */
  env: Record<string, string>;
  stop(): Promise<void>;
}

function onPath(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Whether tests of S3 should run. In CI they always do, so a missing server fails them. */
export function canRunS3(): boolean {
  if (process.env.CI || existsSync(CACHED) || onPath('weed', 'micromamba', 'mamba', 'conda')) return true;
  console.warn('Skipping the S3 tests: put weed (SeaweedFS), micromamba, mamba or conda on the PATH.');
  return false;
}

async function findWeed(): Promise<string> {
  const found = onPath('weed') ?? (existsSync(CACHED) ? CACHED : undefined);
  if (found) return found;
  const conda = onPath('micromamba', 'mamba', 'conda');
  if (!conda) throw new Error('No S3 server: put weed (SeaweedFS), micromamba, mamba or conda on the PATH.');
  const channel = ['-c', 'conda-forge', '--override-channels'];
  await promisify(execFile)(conda, ['create', '-y', '-q', '-p', PREFIX, ...channel, 'seaweedfs']);
  return CACHED;
}

/** Ports below the range that systems hand out, so that no other test is given one before it is bound. */
async function freePorts(count: number): Promise<number[]> {
  const ports: number[] = [];
  for (let port = 20_000 + (process.pid % 500) * 20; ports.length < count; port++) {
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
      ports.push((server.address() as AddressInfo).port);
      await once(server.close(), 'close');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
  return ports;
}

/** A SeaweedFS on loopback, with one empty bucket. */
export async function startS3Server(): Promise<S3Server> {
  const weed = await findWeed();
  const folder = await mkdtemp(join(tmpdir(), 'delegate-s3-'));
  const identity = {
    name: 'test',
    credentials: [{ accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey }],
    actions: ['Admin', 'Read', 'Write', 'List'],
  };
  await writeFile(join(folder, 's3.json'), JSON.stringify({ identities: [identity] }));

  const listeners = PARTS.flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const ports = await freePorts(listeners.length);
  const flags = {
    ...Object.fromEntries(listeners.map((name, index) => [name, ports[index]])),
    dir: folder,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.volumeSizeLimitMB': 256,
    'volume.max': 32,
    'volume.minFreeSpace': '10MiB',
    'filer.localSocket': join(folder, 'filer.sock'),
    s3: true,
    's3.config': join(folder, 's3.json'),
    's3.localSocket': join(folder, 's3.sock'),
    's3.port.iceberg': 0,
  };
  const server = spawn(
    weed,
    ['server', ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)],
    {
      cwd: folder,
      env: {
        HOME: folder,
        AWS_EC2_METADATA_DISABLED: 'true',
        WEED_MASTER_VOLUME_GROWTH_COPY_1: '1',
      },
      stdio: ['ignore', 'ignore', 'pipe'],
    },
  );
  let log = '';
  server.stderr.on('data', (chunk) => (log = (log + chunk).slice(-4000)));
  const exited = once(server, 'exit');

  const endpoint = `http://127.0.0.1:${ports[0]}`;
  const bucket = 'delegate';
  const client = new S3({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true, maxAttempts: 1 });
  async function stop(): Promise<void> {
    client.destroy();
    server.kill('SIGKILL');
    await exited;
    // No flag moves these sockets into the server's own folder.
    const sockets = PARTS.map((part, index) => `/tmp/seaweedfs-${part}-grpc-${ports[2 * index + 1]}.sock`);
    for (const path of [folder, ...sockets]) await rm(path, { recursive: true, force: true });
  }

  for (const deadline = Date.now() + 90_000; ; await sleep(200)) {
    try {
      await client.headBucket({ Bucket: bucket }).catch(() => client.createBucket({ Bucket: bucket }));
      // A new server takes one write at once, then holds the next until it is about 15 s old.
      for (const fill of [1, 2]) {
        await client.putObject({ Bucket: bucket, Key: 'ready', Body: Buffer.alloc(4096, fill) });
      }
      await client.deleteObject({ Bucket: bucket, Key: 'ready' });
      break;
    } catch (cause) {
      if (server.exitCode === null && Date.now() < deadline) continue;
      await stop();
      throw new Error(`SeaweedFS did not start:\n${log}`, { cause });
    }
  }

  const env = {
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_SESSION_TOKEN: '',
    AWS_PROFILE: '',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  return { bucket, client, env, stop };
}
