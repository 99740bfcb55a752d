// Checks the packed package against `ai` 7, which needs Node 22 and so is not in the test suite.
// It installs from the registry into a temporary folder, then type-checks and runs a host there.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

if (Number.parseInt(process.versions.node) < 22) {
  console.error(`ai 7 needs Node 22 or later, and this is ${process.version}.`);
  process.exit(2);
}

const root = fileURLToPath(new URL('..', import.meta.url));
const folder = mkdtempSync(join(tmpdir(), 'delegate-ai-7-'));
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'inherit', 'inherit'] });

try {
  run(root, 'npm', 'run', 'build');
  const packed = execFileSync('npm', ['pack', '--json', '--ignore-scripts', '--pack-destination', folder], {
    cwd: root,
  });
  writeFileSync(join(folder, 'package.json'), '{ "private": true, "type": "module" }');
  run(folder, 'npm', 'install', `./${JSON.parse(packed)[0].filename}`, 'ai@7', '@types/node@22');

  copyFileSync(join(root, 'scripts/ai-7-host.ts'), join(folder, 'host.ts'));
  const tsc = join(root, 'node_modules/typescript/bin/tsc');
  const options = '--strict --skipLibCheck --module nodenext --target es2023 --types node'.split(' ');
  run(folder, process.execPath, tsc, ...options, 'host.ts');
  run(folder, process.execPath, 'host.js');
} finally {
  rmSync(folder, { recursive: true, force: true });
}
