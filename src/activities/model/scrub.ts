import { REDACTED } from '../../core/text/text.js';

const KEY_LIKE = [
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /(?<=\bBearer\s)[^\s"']+/gi,
  /(?<=(?:key|token|secret|password)=)[^\s&"']+/gi,
  // What follows a word for a key, unless it is plain words or a number.
  /(?<=(?:key|token|secret|password|credentials?)(?: is| provided)?[\s"'`:=(]{1,4})(?![a-z]+\b(?![-*])|\d+\b(?!-))[\w*][\w*.+/=~-]{5,}/gi,
  /\b(?:(?:sk|pk|rk|gsk|xai|hf|pplx|nvapi)[-_]|AIza|ya29\.|eyJ)[\w*.-]{4,}/g,
  /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/gi,
];

/**
 * A provider's words without anything that looks like a key. A tenant's key is made by the host's own code,
 * so it cannot be looked for by value.
 */
export function scrub(text: string): string {
  return KEY_LIKE.reduce((rest, pattern) => rest.replace(pattern, REDACTED), text).replace(
    // Model names are as long, but come in short pieces.
    /[\w+=-]{20,}/g,
    (word) => (/[A-Za-z\d]{16}/.test(word) && /\d/.test(word) ? REDACTED : word),
  );
}
