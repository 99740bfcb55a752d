import { STEER_BYTES } from '../limits/limits.js';
import { isObject } from '../text/json.js';
import { cutToBytes } from '../text/text.js';
import type { SteerMessage } from './request.js';

/**
 * Reads the steer in a signal. An operator can send one by hand, so a malformed signal is ignored instead of
 * throwing.
 */
export function readSteer(signal: unknown): SteerMessage | undefined {
  if (!isObject(signal) || typeof signal.text !== 'string') return undefined;
  return { text: cutToBytes(signal.text, STEER_BYTES), tainted: signal.tainted !== false };
}
