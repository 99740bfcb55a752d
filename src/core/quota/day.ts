import { DAY_SECONDS } from '../limits/limits.js';

/** The UTC day, such as `2026-03-01`. */
export function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

export function endOf(day: string): number {
  return Date.parse(day) + DAY_SECONDS * 1000;
}
