import type { Limits } from '../core/limits/limits.js';
import type { Json } from '../core/text/json.js';
import { compileSchema } from './compile-schema.js';
import { readAnswer } from './read-answer.js';

/** Compiles a schema, then checks a `value` against it or reads an `answer` by it, if either is given. */
export interface SchemaTask {
  schema: unknown;
  limits?: Pick<Limits, 'schemaBytes' | 'schemaDepth'>;
  value?: unknown;
  answer?: string;
}

/**
 * `error` is set if the schema itself is invalid. It is also among the `violations`, so nothing conforms to such a
 * schema.
 */
export interface SchemaOutcome {
  violations: string[];
  error?: string;
  structured?: Json;
}

/** Does the task on the calling thread, which a costly schema can keep busy for seconds. */
export function performTask({ schema, limits, value, answer }: SchemaTask): SchemaOutcome {
  const compiled = compileSchema(schema, limits);
  if ('error' in compiled) return { violations: [compiled.error], error: compiled.error };
  if (answer !== undefined) return { violations: [], ...readAnswer(answer, compiled.check) };
  return { violations: value === undefined ? [] : compiled.check(value) };
}
