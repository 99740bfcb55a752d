/** What the peer needs and the package does not: a newer Node, and dependencies of its own. */
import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The peer needs Node 22, and `module.registerHooks` came in 22.15. */
export const nodeIsTooOld = () => process.versions.node.localeCompare('22.15', 'en', { numeric: true }) < 0;

/** Runs this command again on conda-forge's Node 22, and gives its exit code. */
export function rerunOnNode22() {
  const { XDG_CACHE_HOME = '' } = process.env;
  const cache = isAbsolute(XDG_CACHE_HOME) ? XDG_CACHE_HOME : join(homedir(), '.cache');
  const prefix = join(cache, 'durable-delegate', 'node-22');
  const node = join(prefix, 'bin', 'node');
  if (!existsSync(node)) {
    const create = ['create', '--yes', '--quiet', '--prefix', prefix];
    const source = ['--override-channels', '--channel', 'conda-forge', 'nodejs=22'];
    const advice = 'Run the benchmark on Node 22.15 or later, or put micromamba on the PATH.';
    install(`Node 22 into ${prefix}`, ['micromamba', ...create, ...source], advice);
  }
  const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
  return spawnSync(node, process.argv.slice(1), { env, stdio: 'inherit' }).status ?? 1;
}

export function installPeer() {
  const folder = fileURLToPath(new URL('peer', import.meta.url));
  const changedAt = (path) => statSync(join(folder, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json')) return;
  install('the peer', ['npm', 'ci', '--ignore-scripts', '--prefix', folder], `Run npm ci in ${folder}.`);
}

function install(what, [program, ...args], advice) {
  console.error(`Installing ${what}…`);
  if (spawnSync(program, args, { stdio: ['ignore', 2, 2] }).status === 0) return;
  console.error(`That failed. ${advice}`);
  process.exit(1);
}
