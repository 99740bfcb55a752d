/** What the command's help and the client's import load, and how long each takes. */
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { alternate, median, millisecondsOf } from '../support/statistics.js';
import { atMost, figure } from './row.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const HEAVY = /node_modules\/(@temporalio\/(worker|core-bridge)|webpack|@swc|@ai-sdk|ai)\//;
const LIST_MODULES = new URL('../support/list-modules.js', import.meta.url).href;

const importing = (entry) => ['--input-type=module', '--eval', `import '${entry}'`];
const PROGRAMS = {
  'delegate --help': ['dist/cli/main.js', '--help'],
  'importing the client': importing('durable-delegate'),
};

const node = (args) => promisify(execFile)(process.execPath, args, { cwd: ROOT, maxBuffer: Infinity });

async function modulesOf(args) {
  const { stderr } = await node(['--import', LIST_MODULES, ...args]);
  return stderr.split('\n').filter((url) => url.startsWith('file:'));
}

const heavyAmong = (modules) => modules.filter((url) => HEAVY.test(url));

export async function imports({ size }) {
  if (heavyAmong(await modulesOf(importing('durable-delegate/worker'))).length === 0) {
    throw new Error('No module was seen to load even for the worker, so a count of 0 would prove nothing.');
  }

  const times = await alternate(PROGRAMS, size.rounds, (args) => millisecondsOf(() => node(args)));
  const data = {};
  for (const [name, args] of Object.entries(PROGRAMS)) {
    const modules = await modulesOf(args);
    data[name] = { ms: median(times[name]), modules: modules.length, heavy: heavyAmong(modules) };
  }
  const rows = Object.entries(data).flatMap(([name, { ms, modules, heavy }]) => [
    figure(name, ms, 'ms'),
    figure('its modules', modules, ''),
    atMost('its worker, bundler and provider modules', heavy.length, '', 0),
  ]);
  return { data, rows };
}
