/** What each provider refuses in a tool's schema, in its own words. */
import { Ajv2020 } from 'ajv/dist/2020.js';

const ajv = new Ajv2020({ strict: false, validateFormats: false });
const isDraft2020 = ({ $schema, ...schema }: any) => ajv.validateSchema(schema) === true;

function levelsOf(schema: any): any[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const { properties = {}, $defs = {}, definitions = {}, items, prefixItems, anyOf, oneOf, allOf } = schema;
  const maps = [properties, $defs, definitions].flatMap((map) => Object.values(map));
  return [schema, ...[maps, items, prefixItems, anyOf, oneOf, allOf].flat().flatMap(levelsOf)];
}

function hasDanglingReference(schema: any): boolean {
  const follow = (pointer: string) =>
    pointer
      .split('/')
      .slice(1)
      .reduce((level, key) => level?.[key], schema);
  return levelsOf(schema).some(({ $ref }) => $ref !== undefined && !follow($ref));
}

export function claudeSchemaFault(schema: any): string | undefined {
  if (schema.type !== 'object') return "type: Input should be 'object'";
  if (schema.oneOf || schema.allOf || schema.anyOf) {
    return 'input_schema does not support oneOf, allOf, or anyOf at the top level';
  }
  if (!isDraft2020(schema) || hasDanglingReference(schema)) {
    return 'JSON schema is invalid. It must match JSON Schema draft 2020-12';
  }
  return Object.keys(schema.properties ?? {}).every((key) => /^[\w.-]{1,64}$/.test(key))
    ? undefined
    : "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'";
}

export function openaiSchemaFault(schema: any): string | undefined {
  if (schema.type !== 'object' || ['oneOf', 'anyOf', 'allOf', 'enum', 'not'].some((key) => key in schema)) {
    return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.";
  }
  if (!schema.properties) return 'In context=(), object schema missing properties.';
  if (!isDraft2020(schema) || hasDanglingReference(schema)) {
    return "[...] is not of type 'object', 'boolean'.";
  }
  return levelsOf(schema).some(({ type, items }) => [type].flat().includes('array') && !items)
    ? 'array schema missing items.'
    : undefined;
}

const GOOGLE_FIELDS = /^(type|format|description|nullable|enum|properties|required|items|anyOf|minLength)$/;

export function googleSchemaFault({ parameters, parametersJsonSchema }: any): string | undefined {
  const root = parameters ?? parametersJsonSchema;
  if (root && (root.type !== 'object' || root.anyOf)) return 'parameters schema should be of type OBJECT';
  if (parametersJsonSchema) return hasDanglingReference(root) ? 'reference to undefined schema' : undefined;
  for (const level of levelsOf(parameters)) {
    const { type, items, properties, required = [], format } = level;
    const unknown = Object.keys(level).find((key) => !GOOGLE_FIELDS.test(key));
    if (unknown) return `Unknown name "${unknown}": Cannot find field.`;
    if (Array.isArray(type) || Array.isArray(items)) {
      return 'Proto field is not repeating, cannot start list.';
    }
    if (!type && !level.anyOf) return "schema didn't specify the schema type field";
    if ((type === 'array') !== Boolean(items)) return 'items: missing field.';
    if (properties && type !== 'object') return 'properties: only allowed for OBJECT type';
    if (required.some((name: string) => !properties?.[name])) return 'required[0]: property is not defined';
    if (level.enum?.includes('')) return 'enum[0]: cannot be empty';
    if (type === 'string' && ![undefined, 'enum', 'date-time'].includes(format)) {
      return "format: only 'enum' and 'date-time' are supported for STRING type";
    }
  }
  return undefined;
}

/** llama.cpp turns every schema into a grammar, and does not say which tool it failed on. */
export function grammarFault(schema: any): string | undefined {
  for (const level of levelsOf(schema)) {
    if (level.pattern && !/^\^[^\\]*\$$/.test(level.pattern)) {
      return "Pattern must start with '^' and end with '$'";
    }
    const known = ['type', '$ref', 'anyOf', 'oneOf', 'allOf', 'enum', 'const'].some((key) => key in level);
    if (!known && Object.keys(level).length > 0) return `Unrecognized schema: ${JSON.stringify(level)}`;
  }
  return undefined;
}
