import { isObject } from '../core/text/json.js';

/** Keywords whose value is data, and keywords whose value maps names to schemas. */
const DATA = new Set(['const', 'enum', 'default', 'examples', 'dependentRequired']);
const MAPS = new Set([
  'properties',
  'patternProperties',
  '$defs',
  'definitions',
  'dependentSchemas',
  'dependencies',
]);

/** A copy of a schema that Ajv reads as the standard does, in the two places where it would not. */
export function adaptSchema(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(adaptSchema);
  if (!isObject(schema)) return schema;
  const adapted = mapValues(schema, (value, keyword) => {
    if (DATA.has(keyword)) return value;
    return MAPS.has(keyword) && isObject(value) ? mapValues(value, adaptSchema) : adaptSchema(value);
  });

  // Ajv knows OpenAPI's `nullable`, and refuses it where any other unknown keyword would be passed over.
  if (adapted.nullable !== true || adapted.type === undefined) delete adapted.nullable;

  // Ajv skips a property of this name, which would leave it unchecked.
  const { properties, patternProperties } = adapted;
  if (isObject(properties) && Object.hasOwn(properties, '__proto__')) {
    const others = isObject(patternProperties) ? patternProperties : {};
    adapted.patternProperties = { ...others, '^(?:__proto__)$': properties.__proto__ };
  }
  return adapted;
}

function mapValues(
  object: Record<string, unknown>,
  map: (value: unknown, key: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}
