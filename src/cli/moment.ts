import { InvalidArgumentError } from 'commander';

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const AGE = /^(\d{1,5})([smhd])$/;
const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

/** An age such as `7d`, or an ISO 8601 date or time, which is in UTC unless it names an offset. */
export function moment(value: string, now = Date.now()): Date {
  const [, amount, unit] = AGE.exec(value.trim()) ?? [];
  if (unit) return new Date(now - Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS]);

  const [, day = '', time = '00:00', offset = 'Z'] = ISO.exec(value.trim()) ?? [];
  const date = new Date(`${day}T${time}${offset.toUpperCase()}`);
  // JavaScript reads 30 February as a day in March, and Temporal counts nanoseconds only up to 2262.
  if (date.getUTCFullYear() < 2262 && new Date(day).toISOString().startsWith(day)) return date;
  throw new InvalidArgumentError(
    'Give a date such as 2026-03-01, a time such as 2026-03-01T09:30:00Z, or an age such as 90m, 24h or 7d.',
  );
}
