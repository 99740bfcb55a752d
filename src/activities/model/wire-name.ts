import { sha256 } from '../../store/sha256.js';

const ACCEPTED = /^[A-Za-z_][\w-]{0,63}$/;

/** A name that every provider accepts: the name itself, or a stable alias that no other name shares. */
export function wireName(name: string): string {
  if (ACCEPTED.test(name)) return name;
  const readable = name.slice(0, 54).replace(/[^\w-]/g, '_');
  const hash = sha256(name).slice(0, 8);
  return `${/^[A-Za-z_]/.test(readable) ? '' : '_'}${readable}_${hash}`;
}
