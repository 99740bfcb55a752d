/** Derives the HTTP request schemas from the library's schemas, so that the two cannot drift apart. */
import { z } from 'zod';

const derived = new WeakMap<z.core.$ZodType, z.ZodType>();

/**
 * The HTTP form of an object: names are `snake_case`, `null` means that a field is absent, and an unknown name is an
 * error. Parsing returns the library's names. The library applies the defaults.
 */
export function wireObject<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.input<z.ZodObject<Shape>>> {
  const fields = Object.entries(shape).map(([name, schema]) => ({
    name,
    sentAs: toSnakeCase(name),
    schema: z.safeParse(schema, undefined).success ? onWire(schema).nullish() : onWire(schema),
  }));
  return z
    .strictObject(Object.fromEntries(fields.map(({ sentAs, schema }) => [sentAs, schema])))
    .transform((sent) => {
      const given = fields.filter(({ sentAs }) => sent[sentAs] != null);
      return Object.fromEntries(given.map(({ name, sentAs }) => [name, sent[sentAs]]));
    }) as z.ZodType as z.ZodType<z.input<z.ZodObject<Shape>>>;
}

/** The same schema always gives the same result, so that the OpenAPI document can name it. */
export function onWire(schema: z.core.$ZodType): z.ZodType {
  const result = derived.get(schema) ?? derive(schema);
  derived.set(schema, result);
  return result;
}

function derive(schema: z.core.$ZodType): z.ZodType {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable || schema instanceof z.ZodDefault) {
    return onWire(schema.unwrap());
  }
  if (schema instanceof z.ZodPipe) return onWire(schema.in);
  if (schema instanceof z.ZodObject) return wireObject(schema.shape);
  if (schema instanceof z.ZodArray) return schema.clone({ ...schema.def, element: onWire(schema.element) });
  if (schema instanceof z.ZodUnion) {
    // A union's error message lists its fields, so those names are converted too.
    const error: typeof schema.def.error = (issue) => {
      const message = schema.def.error?.(issue);
      return typeof message === 'string' ? toSnakeCase(message) : message;
    };
    return schema.clone({ ...schema.def, options: schema.options.map(onWire), error });
  }
  return schema as z.ZodType;
}

function toSnakeCase(text: string): string {
  return text.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
