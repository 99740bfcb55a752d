// Lets `npm start`, `npm test` and an install from a path or a git URL work from a fresh clone: installs
// and builds whatever is missing or stale. It writes only to standard error.
//   --no-check   a build with no type check and no declarations will do
//   --dist-only  dependencies are wanted only if there is something to build
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { isBuilt, isInstalled } from './freshness.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const checked = !process.argv.includes('--no-check');
const stale = !isBuilt(root, { checked });

if ((stale || !process.argv.includes('--dist-only')) && !isInstalled(root)) {
  // An outer `npm install --global` or `npm pack --dry-run` hands its settings down to this one.
  const here = '--global=false --dry-run=false';
  await run('Installing dependencies', `npm ci --include=dev --ignore-scripts --no-audit --no-fund ${here}`);
}
if (stale) await run('Building', `"${process.execPath}" scripts/build.mjs${checked ? '' : ' --no-check'}`);

async function run(what, command) {
  const started = Date.now();
  const seconds = () => Math.round((Date.now() - started) / 1000);
  console.error(`${what}…`);
  const ticker = setInterval(() => console.error(`${what}: ${seconds()} s so far…`), 5000);
  const [status] = await once(spawn(command, { cwd: root, shell: true, stdio: ['ignore', 2, 2] }), 'exit');
  clearInterval(ticker);
  if (status === 0) return console.error(`${what} took ${seconds()} s.`);
  console.error(`${what} failed: ${command}`);
  process.exit(status ?? 1);
}
