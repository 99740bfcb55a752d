import { isObject, type Json, type JsonObject } from '../core/text/json.js';

/** Keywords whose value is data, and keywords whose value maps names to schemas. */
const DATA = new Set(['const', 'enum', 'default', 'example', 'examples', 'dependentRequired']);
const MAPS = new Set([
  'properties',
  'patternProperties',
  '$defs',
  'definitions',
  'dependentSchemas',
  'dependencies',
]);

export function isSchema(value: unknown): value is JsonObject {
  return isObject(value);
}

/** The schemas in a keyword's list, such as that of `anyOf`. */
export function schemasIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isSchema) : [];
}

export function mapValues(object: JsonObject, map: (value: Json, key: string) => Json): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}

/**
 * A copy of a schema in which `rewrite` has replaced every subschema, innermost first, and then the schema
 * itself. An unknown keyword counts as holding schemas, since a `$ref` may point into it.
 */
export function rewriteSchema(schema: JsonObject, rewrite: (copy: JsonObject) => JsonObject): JsonObject {
  const visit = (value: Json): Json => {
    if (Array.isArray(value)) return value.map(visit);
    return isSchema(value) ? rewriteSchema(value, rewrite) : value;
  };
  return rewrite(
    mapValues(schema, (value, keyword) => {
      if (DATA.has(keyword)) return value;
      return MAPS.has(keyword) && isSchema(value) ? mapValues(value, visit) : visit(value);
    }),
  );
}

/** A schema and all of its subschemas. */
export function subschemasOf(schema: JsonObject): JsonObject[] {
  const found: JsonObject[] = [];
  rewriteSchema(schema, (subschema) => {
    found.push(subschema);
    return subschema;
  });
  return found;
}

/** What a reference such as `#/$defs/node` points to, or `undefined` for any other kind of reference. */
export function followPointer(root: JsonObject, reference: string): Json | undefined {
  if (!/^#(\/|$)/.test(reference)) return undefined;
  let target: Json | undefined = root;
  for (const step of reference.split('/').slice(1)) {
    const key = percentDecoded(step).replaceAll('~1', '/').replaceAll('~0', '~');
    if (typeof target !== 'object' || target === null || !Object.hasOwn(target, key)) return undefined;
    target = (target as JsonObject)[key];
  }
  return target;
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
