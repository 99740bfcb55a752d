/**
 * The files that `dev` keeps in the current folder. The paths are relative, because a socket's path has a length
 * limit.
 */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DelegateError, messageOf } from '../../core/errors.js';
import { isObject, parseJson } from '../../core/text/json.js';

export const DEV_FOLDER = '.delegate';
export const DATABASE = join(DEV_FOLDER, 'temporal.db');
export const LOG = join(DEV_FOLDER, 'dev.log');
const PORTS = join(DEV_FOLDER, 'dev.json');

export interface Ports {
  port: number;
  ui_port: number;
}

/** It holds tasks and transcripts, so it is closed to other users and kept out of Git. */
export function createDevFolder(): void {
  try {
    mkdirSync(DEV_FOLDER, { recursive: true, mode: 0o700 });
    writeFileSync(join(DEV_FOLDER, '.gitignore'), '*\n');
  } catch (cause) {
    throw new DelegateError(
      'not_configured',
      `Cannot keep state in ${DEV_FOLDER} (${messageOf(cause)}). Run this in a folder that you can write to.`,
      { cause },
    );
  }
}

/**
 * The ports of the last start, or 0. They are reused if free, so that links and connections still work after a
 * restart.
 */
export function lastPorts(): Ports {
  let saved;
  try {
    saved = parseJson(readFileSync(PORTS, 'utf8'));
  } catch {
    saved = undefined;
  }
  const read = (key: keyof Ports): number =>
    isObject(saved) && typeof saved[key] === 'number' ? saved[key] : 0;
  return { port: read('port'), ui_port: read('ui_port') };
}

export function rememberPorts(ports: Ports): void {
  writeFileSync(PORTS, `${JSON.stringify(ports)}\n`);
}
