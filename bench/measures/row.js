/** A line of the result table. `met` is null where a figure has no target. */
export const figure = (measure, value, unit) => ({ measure, value, unit, target: '', met: null });

const against = (words, meets) => (measure, value, unit, bound) => ({
  ...figure(measure, value, unit),
  target: `${words} ${format(bound, unit)}`,
  met: meets(value, bound),
});
export const atLeast = against('at least', (value, bound) => value >= bound);
export const atMost = against('at most', (value, bound) => value <= bound);
export const under = against('under', (value, bound) => value < bound);

/** The ratio up to which two timings, or two sizes of a process, count as the same. */
export const SAME = 1.25;

export function format(value, unit) {
  if (!Number.isFinite(value)) return 'not measured';
  const digits = Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 3 });
  return /^[×/]/.test(unit) ? `${digits}${unit}` : `${digits} ${unit}`.trim();
}
