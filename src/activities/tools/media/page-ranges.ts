import { quote } from '../../../core/text/text.js';
import { ToolError } from '../tool-error.js';
import type { PageRange } from './pdf-job.js';

const MAX_RANGES = 100;
const TO_THE_END = Number.MAX_SAFE_INTEGER;

/** Reads "3", "1-5", "10-" or a list of these, into ranges that are in order and do not overlap. Blank is all. */
export function parseRanges(written: string): PageRange[] {
  const items = written.trim() === '' ? ['1-'] : written.split(',', MAX_RANGES + 1);
  const ranges = items.map((item): PageRange => {
    const [, first, dash, last] = /^(\d{1,9})(?:\s*([-–])\s*(\d{1,9})?)?$/.exec(item.trim()) ?? [];
    return [Number(first), dash ? Number(last ?? TO_THE_END) : Number(first)];
  });
  if (ranges.length > MAX_RANGES || !ranges.every(([first, last]) => first >= 1 && last >= first)) {
    throw new ToolError(
      `Invalid arguments. pages: ${quote(written)} is not like "3", "1-5" or "1,4-6". Pages count from 1.`,
    );
  }
  const merged: PageRange[] = [];
  for (const range of ranges.sort((a, b) => a[0] - b[0])) {
    const previous = merged.at(-1);
    if (previous && range[0] <= previous[1] + 1) previous[1] = Math.max(previous[1], range[1]);
    else merged.push(range);
  }
  return merged;
}

/** The part of `ranges` from page `from` to page `to`, as `parseRanges` reads it. Empty if there is none. */
export function writeRanges(ranges: PageRange[], from: number, to: number): string {
  return ranges
    .map(([first, last]): PageRange => [Math.max(first, from), Math.min(last, to)])
    .filter(([first, last]) => first <= last)
    .map(([first, last]) => (first === last ? first : `${first}-${last}`))
    .join(',');
}
