import formats from 'ajv-formats';
import { compilePattern } from './pattern.js';

const AMOUNT = String.raw`\d+(?:[.,]\d+)?`;
const units = (letters: string[]) => letters.map((letter) => `(?:${AMOUNT}${letter})?`).join('');
/** ISO 8601, which unlike RFC 3339 has signs and fractions. */
const DURATION = new RegExp(
  String.raw`^[+-]?P(?!$)${units(['Y', 'M', 'W', 'D'])}(?:T(?=\d)${units(['H', 'M', 'S'])})?$`,
);
const EMAIL = formats.default.get('email') as RegExp;
const isStrictUri = formats.default.get('uri') as (text: string) => boolean;

/**
 * The standard formats, widened to what libraries such as pydantic write and accept under their own schemas:
 * times without an offset, any ISO 8601 duration, addresses with non-ASCII letters, and URLs as browsers read them.
 */
export function addFormats(ajv: Parameters<typeof formats.default>[0]): void {
  formats.default(ajv, { keywords: false });
  ajv.addFormat('date-time', formats.default.get('iso-date-time'));
  ajv.addFormat('time', formats.default.get('iso-time'));
  ajv.addFormat('duration', DURATION);
  ajv.addFormat('email', (text) => EMAIL.test(text.replace(/[\p{L}\p{M}]/gu, 'a')));
  ajv.addFormat('uri', (text) => isStrictUri(text) || (!/[\s\p{Cc}\\]/u.test(text) && URL.canParse(text)));
  ajv.addFormat('regex', isPattern);
}

function isPattern(text: string): boolean {
  try {
    compilePattern(text);
    return true;
  } catch {
    return false;
  }
}
