import { REDACTED } from '../../core/text/text.js';

const KEY_LIKE = [
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /(?<=\bBearer\s)[^\s"']+/gi,
  /(?<=(?:key|token|secret|password)=)[^\s&"']+/gi,
  // The value after a word such as "key" or "token", unless it is an ordinary word or a number.
  /(?<=(?:key|token|secret|password|credentials?)(?: is| provided)?[\s"'`:=(]{1,4})(?![a-z]+\b(?![-*])|\d+\b(?!-))[\w*][\w*.+/=~-]{5,}/gi,
  /\b(?:(?:sk|pk|rk|gsk|xai|hf|pplx|nvapi)[-_]|AIza|ya29\.|eyJ)[\w*.-]{4,}/g,
  /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/gi,
];

/**
 * Redacts anything that looks like a key from a provider's error text. It goes by shape because a tenant's key may
 * come from the host's own code, so its value is not always known here.
 */
export function scrub(text: string): string {
  return KEY_LIKE.reduce((rest, pattern) => rest.replace(pattern, REDACTED), text).replace(
    // A model's name can be this long too, but has no run of 16 letters and digits.
    /[\w+=-]{20,}/g,
    (word) => (/[A-Za-z\d]{16}/.test(word) && /\d/.test(word) ? REDACTED : word),
  );
}
