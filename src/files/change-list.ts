import { KIB } from '../core/limits/limits.js';
import { jsonBytes } from '../core/text/text.js';

/** The list of one call's changes is stored beside its result, and both must fit one payload. */
export const CHANGE_LIST_BYTES = 900 * KIB;

export function deletionBytes(path: string): number {
  return jsonBytes(path) + 1;
}

/** A written file is listed with its hash and its size. */
export function writeBytes(path: string): number {
  return jsonBytes(path) + 112;
}
