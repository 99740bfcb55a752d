import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findTemporalCli } from '../../src/server/find-temporal-cli.js';
import { lastingFolderWith } from '../support/folders.js';

/** Stands in for conda: notes its arguments, and puts a program into the prefix. */
const CONDA = `PATH=/usr/bin:/bin
echo "$@" > "$0.args"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && printf '#!/bin/sh\\n' > "$2/bin/temporal" && chmod +x "$2/bin/temporal"`;

/** A machine with nothing on it, whose download service is on loopback. */
async function machine({ online = false } = {}) {
  const root = lastingFolderWith();
  const program = (path: string, body = '') => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    return join(root, path);
  };
  const service = createServer((request, response) => {
    if (!online) return void response.writeHead(503).end();
    if (request.url !== '/archive') {
      return void response.end(JSON.stringify({ archiveUrl: `${downloadUrl}/archive` }));
    }
    response.end(execFileSync('tar', ['-cz', '-C', dirname(program('release/temporal')), 'temporal']));
  });
  await once(service.listen(0, '127.0.0.1'), 'listening');
  const downloadUrl = `http://127.0.0.1:${(service.address() as AddressInfo).port}`;
  onTestFinished(() => {
    service.close();
    rmSync(root, { recursive: true });
  });

  const progress: string[] = [];
  const find = (more: NodeJS.ProcessEnv = {}) =>
    findTemporalCli({
      downloadUrl,
      onProgress: (line) => progress.push(line),
      env: { PATH: join(root, 'bin'), XDG_CACHE_HOME: join(root, 'cache'), ...more },
    });
  const cache = join(root, 'cache/durable-delegate');
  return { root, program, find, progress, cache, cached: join(cache, 'temporal-cli/bin/temporal') };
}

test('prefers TEMPORAL_CLI_PATH to the PATH, and the PATH to the cache', async () => {
  const { program, find, cached, progress } = await machine();
  program('cache/durable-delegate/temporal-cli/bin/temporal');
  expect(await find()).toBe(cached);
  const onPath = program('bin/temporal');
  expect(await find()).toBe(onPath);
  const named = program('elsewhere/cli');
  expect(await find({ TEMPORAL_CLI_PATH: named })).toBe(named);
  expect(progress).toEqual([]);
});

test('a wrong TEMPORAL_CLI_PATH is an error, not a reason to look further', async () => {
  const { root, program, find } = await machine();
  program('bin/temporal');
  await expect(find({ TEMPORAL_CLI_PATH: root })).rejects.toThrow(/TEMPORAL_CLI_PATH .* is not a program/);
});

test('installs from conda-forge alone, says so, and survives a second installation at once', async () => {
  const { program, find, cache, cached, progress } = await machine();
  const conda = program('bin/micromamba', CONDA);
  expect(await Promise.all([find(), find()])).toEqual([cached, cached]);
  expect(readFileSync(`${conda}.args`, 'utf8')).toContain(
    '--override-channels --channel conda-forge temporalio-cli',
  );
  expect(progress[0]).toContain('Installing the Temporal CLI from conda-forge');
  expect(readdirSync(cache)).toEqual(['temporal-cli']);
});

test('replaces what an interrupted installation left', async () => {
  const { program, find, cache, cached } = await machine();
  program('bin/conda', CONDA);
  mkdirSync(join(cache, 'temporal-cli/conda-meta'), { recursive: true });
  mkdirSync(join(cache, 'temporal-cli.partial-old'));
  utimesSync(join(cache, 'temporal-cli.partial-old'), 0, 0);
  expect(await find()).toBe(cached);
  expect(readdirSync(cache, { recursive: true }).sort()).toEqual([
    'temporal-cli',
    'temporal-cli/bin',
    'temporal-cli/bin/temporal',
  ]);
});

test('downloads when conda fails', async () => {
  const { program, find, cached } = await machine({ online: true });
  program('bin/mamba', 'exit 1');
  expect(await find()).toBe(cached);
  expect(readFileSync(cached, 'utf8')).toContain('#!/bin/sh');
});

test('when nothing works, says why and how to install it, and keeps no half of it', async () => {
  const { program, find, cache } = await machine();
  program('bin/micromamba', `${CONDA}\necho 'disk full' >&2; exit 1`);
  await expect(find()).rejects.toThrow(/conda-forge: disk full\n.*answered 503\n.*TEMPORAL_CLI_PATH/);
  expect(readdirSync(cache)).toEqual([]);
});
