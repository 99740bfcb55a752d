import {
  Ajv,
  type ErrorObject,
  type FuncKeywordDefinition,
  type Options,
  type SchemaValidateFunction,
  type ValidateFunction,
} from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { canonicalJson } from '../core/text/json.js';
import { adaptSchema } from './adapt-schema.js';
import { addFormats } from './formats.js';
import { isMultipleOf } from './multiple-of.js';
import { compilePattern } from './pattern.js';
import { isSchema } from './subschemas.js';

const DIALECTS = { 'draft-07': Ajv, '2020-12': Ajv2020 };
export type Dialect = keyof typeof DIALECTS;

const OPTIONS: Options = {
  allErrors: true,
  strict: false,
  strictNumbers: true,
  ownProperties: true,
  logger: false,
  validateSchema: false,
  // Inlining and optimising make compile time grow faster than the schema.
  inlineRefs: false,
  code: { optimize: false, regExp: Object.assign(compilePattern, { code: 'compilePattern' }) },
};

/** Ajv compares every pair of items; this takes one pass. */
const uniqueItems: SchemaValidateFunction = (wanted: boolean, items: unknown[]) => {
  if (!wanted) return true;
  const seen = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    const key = canonicalJson(item);
    const first = seen.get(key);
    if (first !== undefined) {
      const message = `must not have duplicate items (${first} and ${index} are equal)`;
      uniqueItems.errors = [{ keyword: 'uniqueItems', message, params: {} }];
      return false;
    }
    seen.set(key, index);
  }
  return true;
};

/**
 * Replaces Ajv's comparison, which calls a value's own `valueOf` or `toString` and fails on a `constructor`
 * property.
 */
function equalToOneOf(keyword: 'enum' | 'const'): FuncKeywordDefinition {
  return {
    keyword,
    errors: false,
    error: {
      message: ({ schema }) =>
        `must be ${keyword === 'enum' ? 'one of ' : ''}${allowedBy(keyword, schema).join(', ')}`,
    },
    compile(schema: unknown) {
      const allowed = new Set(allowedBy(keyword, schema));
      return (value: unknown) => allowed.has(canonicalJson(value));
    },
  };
}

function allowedBy(keyword: 'enum' | 'const', schema: unknown): string[] {
  return (keyword === 'enum' && Array.isArray(schema) ? schema : [schema]).map(canonicalJson);
}

/** Replaces Ajv's floating-point division, by which 19.99 is not a multiple of 0.01. */
const multipleOf: FuncKeywordDefinition = {
  keyword: 'multipleOf',
  type: 'number',
  schemaType: 'number',
  errors: false,
  error: { message: ({ schema }) => `must be multiple of ${String(schema)}` },
  validate: (step: number, value: number) => isMultipleOf(value, step),
};

const OWN_KEYWORDS: FuncKeywordDefinition[] = [
  multipleOf,
  equalToOneOf('enum'),
  equalToOneOf('const'),
  { keyword: 'uniqueItems', type: 'array', schemaType: 'boolean', validate: uniqueItems },
];

function createAjv(dialect: Dialect, options: Options): Ajv | Ajv2020 {
  const ajv = new DIALECTS[dialect]({ ...OPTIONS, ...options });
  addFormats(ajv);
  // Ajv refuses draft-04's `id`, which is now an unknown keyword like any other.
  ajv.removeKeyword('id');
  for (const definition of OWN_KEYWORDS) ajv.removeKeyword(String(definition.keyword)).addKeyword(definition);
  return ajv;
}

const metaValidators: Partial<Record<Dialect, Ajv | Ajv2020>> = {};

/** Validates a schema that has no `$schema` against its dialect. The schema is not cached. */
export function schemaErrors(dialect: Dialect, schema: object | boolean): ErrorObject[] {
  const ajv = (metaValidators[dialect] ??= createAjv(dialect, { validateFormats: false }));
  return ajv.validateSchema(schema) === true ? [] : (ajv.errors ?? []);
}

/** Each schema has an Ajv to itself: no `$id` can clash or be reached from another, and both are freed together. */
export function createValidator(dialect: Dialect, schema: object | boolean): ValidateFunction {
  return createAjv(dialect, { meta: false }).compile(isSchema(schema) ? adaptSchema(schema) : schema);
}
