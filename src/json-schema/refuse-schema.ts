import type { Refusal } from '../core/errors.js';
import type { JsonObject } from '../core/text/json.js';
import { compileSchema } from './compile-schema.js';

/** The refusal for a `result_schema` that does not compile. */
export function refuseSchema(schema: JsonObject | undefined): Refusal | undefined {
  const compiled = schema && compileSchema(schema);
  return compiled && 'error' in compiled ? invalidSchema(compiled.error) : undefined;
}

export function invalidSchema(error: string): Refusal {
  return {
    error_code: 'invalid_schema',
    error: `result_schema cannot be used. ${error} Correct it and send the call again.`,
  };
}
