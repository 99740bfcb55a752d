import { isAbsolute, posix, relative, sep, win32 } from 'node:path';
import { byteLength } from '../core/text/text.js';

/** A child's outputs are added to its parent's workspace below this folder. */
export const CHILDREN_FOLDER = '.delegations';

/** Paths are stored in Temporal's history, so their length is bounded. */
const PATH_BYTES = 512;
/** What common file systems allow, so that every file can be collected. */
const NAME_BYTES = 255;

/** Why a path cannot name something in a workspace, as the rest of a sentence about it. */
export function pathFault(path: string): string | undefined {
  if (path === '') return 'is empty';
  if (byteLength(path) > PATH_BYTES) return `is longer than ${PATH_BYTES} bytes`;
  if (path.includes('\0') || /\p{Surrogate}/u.test(path)) return 'holds a character that no name can';
  if (win32.isAbsolute(path)) return 'is absolute; give a path relative to the workspace';
  const names = cleanPath(path).split('/');
  if (names[0] === '..') return 'leaves the workspace';
  if (names.some((name) => byteLength(name) > NAME_BYTES)) return `has a name of over ${NAME_BYTES} bytes`;
  return undefined;
}

/** A path as workspaces keep it: names joined by single slashes. The workspace itself is `''`. */
export function cleanPath(path: string): string {
  const clean = posix.normalize(path.replaceAll(sep, '/')).replace(/\/$/, '');
  return clean === '.' ? '' : clean;
}

/** An accent may be one character or two, depending on who saved the file. Both spell the same name. */
export function spelling(path: string): string {
  return path.normalize('NFC');
}

/** The folders that hold a path, outermost first. */
export function parentsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** The workspace path of a place on disk, or `undefined` when it is outside `root`. Both are real paths. */
export function pathWithin(root: string, place: string): string | undefined {
  const path = relative(root, place);
  const names = path.split(sep);
  return isAbsolute(path) || names[0] === '..' ? undefined : names.join('/');
}
