// Lets `npm start` and `npm test` work in a fresh clone: installs and builds whatever is missing or stale.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(what, command) {
  console.error(`${what} (${command})…`);
  const { status } = spawnSync(command, { shell: true, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('Installing dependencies', 'npm ci --include=dev --ignore-scripts');
}

const sources = readdirSync('src', { recursive: true }).map((name) => changedAt(join('src', name)));
if (changedAt('dist/workflow-bundle.js') < Math.max(...sources)) run('Building', 'npm run --silent build');
