// What dist/ was built from, by content: a clone, a checkout or a copy gives files arbitrary times.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

const STAMP = '.build-stamp';
const SETTINGS = ['package-lock.json', 'tsconfig.json', 'scripts/build.mjs'];

/** The stamp file of a build of `root` as it is now. A build with no type check has no declarations. */
export function stampOf(root, { checked }) {
  const sources = readdirSync(join(root, 'src'), { recursive: true }).map((name) => join('src', name));
  const hash = createHash('sha256');
  for (const name of [...SETTINGS, ...sources.sort()]) {
    const path = join(root, name);
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) {
      hash.update(`\0${name}\0`).update(readFileSync(path));
    }
  }
  return { name: STAMP, content: `${hash.digest('hex')} ${checked ? 'checked' : 'unchecked'}\n` };
}

/** A checked build serves every purpose. */
export function isBuilt(root, { checked }) {
  const path = join(root, 'dist', STAMP);
  if (!existsSync(path)) return false;
  const found = readFileSync(path, 'utf8');
  return [true, checked].some((kind) => stampOf(root, { checked: kind }).content === found);
}

/** Whether node_modules holds what the lock file names. npm writes its own list there last of all. */
export function isInstalled(root) {
  const packagesOf = (name) =>
    existsSync(join(root, name)) ? JSON.parse(readFileSync(join(root, name), 'utf8')).packages : {};
  const installed = packagesOf('node_modules/.package-lock.json');
  return Object.entries(packagesOf('package-lock.json')).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}
