import { RE2JS } from 're2js';
import { quote } from '../core/text/text.js';

/** Ajv tells one pattern from another by `toString`. */
interface Pattern {
  test(text: string): boolean;
  toString(): string;
}

/** What backtracks exponentially. */
const REPEATED_GROUP = /\)[*+{]/;
const TOKEN = /\\u[\da-f]{4}|\\[^]|\[\^?\]|[^]/giu;
const SAME_ESCAPE = /^\\[dDwWtnrfv!-/:-@[-`{-~]$/;
const SPACES = String.raw`\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;

/**
 * A schema's `pattern`, with its ECMAScript meaning. One that could backtrack without end runs in linear time
 * where RE2 can express it. The rest, lookaheads among them, rely on the caller's time limit.
 */
export function compilePattern(source: string): Pattern {
  const native = compileNative(source);
  const translated = native.unicode && REPEATED_GROUP.test(source) ? toRe2(source) : undefined;
  if (translated === undefined) return native;
  try {
    let idle: RE2JS | undefined = RE2JS.compile(translated);
    const test = (text: string) => {
      // An engine that the time limit interrupts is left half-way through its caches, and is not used again.
      const engine = idle ?? RE2JS.compile(translated);
      idle = undefined;
      const matched = engine.test(text);
      idle = engine;
      return matched;
    };
    return { test, toString: () => native.toString() };
  } catch {
    return native;
  }
}

/** Many patterns in real use, such as `^\d+\-\d+$`, are valid only without the Unicode flag. */
function compileNative(source: string): RegExp {
  for (const flags of ['u', '']) {
    try {
      return new RegExp(source, flags);
    } catch {
      continue;
    }
  }
  throw new Error(`the pattern ${quote(source)} is not a regular expression`);
}

/** The same pattern in RE2's syntax, or `undefined` at anything that RE2 might read differently. */
function toRe2(source: string): string | undefined {
  let translated = '';
  let inClass = false;
  for (const [token] of source.matchAll(TOKEN)) {
    const piece = translate(token, inClass);
    if (piece === undefined) return undefined;
    translated += piece;
    if (token === '[' || token === ']') inClass = token === '[';
  }
  return translated;
}

function translate(token: string, inClass: boolean): string | undefined {
  if (token === '\\s') return inClass ? SPACES : `[${SPACES}]`;
  if (token === '\\S') return inClass ? undefined : `[^${SPACES}]`;
  if (token === '\\b') return inClass ? undefined : token;
  if (token === '.') return inClass ? token : String.raw`[^\n\r\x{2028}\x{2029}]`;
  if (token === '[') return inClass ? '\\[' : token;
  if (/^\\u(?!d[89a-f])..../i.test(token)) return `\\x{${token.slice(2)}}`;
  return /^[\\[]/.test(token) && !SAME_ESCAPE.test(token) ? undefined : token;
}
