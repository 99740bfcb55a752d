import type { Refusal } from '../core/errors.js';
import type { JsonObject } from '../core/text/json.js';
import { compileSchema } from './compile-schema.js';

/** The refusal for a `result_schema` that does not compile. */
export function refuseSchema(schema: JsonObject | undefined): Refusal | undefined {
  const compiled = schema && compileSchema(schema);
  if (!compiled || !('error' in compiled)) return undefined;
  return { error_code: 'invalid_schema', error: `result_schema cannot be used. ${compiled.error}` };
}
