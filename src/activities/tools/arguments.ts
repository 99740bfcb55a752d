import { z } from 'zod';
import type { JsonObject } from '../../core/text/json.js';
import { ToolError } from './tool-error.js';

/** Values as models send them, which is often with the wrong JSON type. */
export const text = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string());
export const count = z.preprocess(
  (value) => (typeof value !== 'string' ? value : value.trim() === '' ? undefined : Number(value)),
  z.int().nonnegative().optional(),
);
export const flag = z.preprocess(
  (value) => (typeof value === 'string' && /^(true|false)$/i.test(value) ? /^t/i.test(value) : value),
  z.boolean().optional(),
);
export const pattern = text.pipe(z.string().min(1).max(10_000));

/** A `null` stands for an argument that was left out, and an unknown argument is ignored. */
export function readArguments<Schema extends z.ZodType>(schema: Schema, args: JsonObject): z.infer<Schema> {
  const given = Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => {
    const name = String(path[0]);
    return Object.hasOwn(given, name) ? `${name}: ${message}` : `${name} is required`;
  });
  throw new ToolError(`Invalid arguments. ${faults.join('; ')}.`);
}
