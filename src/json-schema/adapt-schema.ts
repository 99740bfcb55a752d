import type { JsonObject } from '../core/text/json.js';
import { isSchema, rewriteSchema } from './subschemas.js';

/** Returns a copy of a schema, rewritten in the places where Ajv would depart from the standard. */
export function adaptSchema(schema: JsonObject): JsonObject {
  return rewriteSchema(schema, (adapted) => {
    // Ajv implements OpenAPI's `nullable` and throws on these uses of it, although unknown keywords should be
    // ignored.
    if (adapted.nullable !== true || adapted.type === undefined) delete adapted.nullable;

    // To find a nested `$id`, Ajv follows the `$ref` beside it, which sends it looking for that `$id` again.
    if (adapted.$id !== undefined && adapted.$ref !== undefined) {
      adapted.allOf = [...(Array.isArray(adapted.allOf) ? adapted.allOf : []), { $ref: adapted.$ref }];
      delete adapted.$ref;
    }

    // Ajv skips a property of this name, which would leave it unchecked.
    const { properties, patternProperties } = adapted;
    if (isSchema(properties) && Object.hasOwn(properties, '__proto__')) {
      const others = isSchema(patternProperties) ? patternProperties : {};
      adapted.patternProperties = { ...others, '^(?:__proto__)$': properties.__proto__ ?? true };
    }
    return adapted;
  });
}
