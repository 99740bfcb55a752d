import type { DefinedError, ErrorObject } from 'ajv';
import { KIB } from '../core/limits/limits.js';
import { byteLength, preview, quote } from '../core/text/text.js';

const TOTAL_BYTES = 16 * KIB;

/** Ajv's errors in plain words, each once and with its path from `$`. Those past 16 KiB are only counted. */
export function describeViolations(errors: ErrorObject[]): string[] {
  const lines = new Set<string>();
  let bytes = 0;
  for (const [index, error] of errors.entries()) {
    const line = `${preview(pathOf(error.instancePath), 300)} ${preview(ruleOf(error as DefinedError), 1000)}`;
    bytes += byteLength(line);
    if (bytes > TOTAL_BYTES) return [...lines, `and ${errors.length - index} more`];
    lines.add(line);
  }
  return [...lines];
}

function pathOf(pointer: string): string {
  const steps = pointer
    .split('/')
    .slice(1)
    .map((escaped) => {
      const key = escaped.replaceAll('~1', '/').replaceAll('~0', '~');
      if (/^\d+$/.test(key)) return `[${key}]`;
      return /^[\p{L}_$][\p{L}\d_$]*$/u.test(key) ? `.${key}` : `[${quote(key)}]`;
    });
  return `$${steps.join('')}`;
}

/** Ajv's own message, except where it leaves out what a writer needs to fix the value. */
function ruleOf(error: DefinedError): string {
  switch (error.keyword) {
    case 'required':
      return `must have the required property ${quote(error.params.missingProperty)}`;
    case 'additionalProperties':
      return `must not have the additional property ${quote(error.params.additionalProperty)}`;
    case 'unevaluatedProperties':
      return `must not have the additional property ${quote(error.params.unevaluatedProperty)}`;
    case 'propertyNames':
      return `must not have a property named ${quote(error.params.propertyName)}`;
    case 'type':
      return `must be ${[error.params.type].flat().join(' or ')}`;
    case 'false schema':
      return 'is not allowed';
    default:
      return (error.message ?? `must satisfy ${error.keyword}`).replace('NOT', 'not');
  }
}
