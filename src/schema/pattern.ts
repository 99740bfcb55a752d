import { quote } from '../core/text.js';

/** A schema's `pattern`. Many in real use, such as `^\d+\-\d+$`, are valid only without the Unicode flag. */
export function compilePattern(source: string): RegExp {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(source, flags);
    } catch {
      continue;
    }
  }
  throw new Error(`the pattern ${quote(source)} is not a regular expression`);
}
