/** A stretch of a text that is meant as JSON, though it may not parse. */
export interface Candidate {
  text: string;
  /** The text ends before the JSON does. */
  cutOff: boolean;
  /** It may be JSON only by accident, like a citation or an empty pair of brackets in a sentence. */
  incidental: boolean;
}

const TAG = '(?:think|thinking|thought|reasoning|scratchpad)';
const SCALAR = String.raw`"(?:[^"\\\n]|\\.)*"|-?\d[\d.e+-]*|true|false|null`;
/**
 * Matches a reasoning tag or the start of JSON. A brace counts only before something like a key, so `{more}` is
 * prose.
 */
const JSON_OR_TAG = new RegExp(
  [
    String.raw`(?<=^|</${TAG}>)[ \t\x60]*(?<scalar>${SCALAR})[ \t\x60]*$`,
    `<(?<opening>${TAG})>`,
    `(?<closing></${TAG}>)`,
    String.raw`\[|\{(?=\s*(?:["'“}]|/[/*]|[\p{L}\w$-]+\s*:|(?![^])))`,
  ].join('|'),
  'gimu',
);
const CLOSING_TAG = new RegExp(`</${TAG}>`, 'gi');
const BOUNDARY = new RegExp(`\`\`\`|~~~|</${TAG}>`, 'iy');
/** No JSON string holds a raw line break, so this ends even a draft that stopped inside one. */
const BOUNDARY_IN_STRING = new RegExp(String.raw`</${TAG}>\r?\n`, 'iy');
/** A checkbox, or a lone bracket at the very end. */
const PUNCTUATION = /^(?:\[ \]|[[{])$/;
const CITATION_LIKE = /^(?:\[\d{0,3}\]|\{\})$/;
const PLAIN_ITEMS = /(?:[\s,]|-?\d[\d.e+-]*|true|false|null){1,64}/iy;

/**
 * Finds a text's outermost objects and arrays, and scalars on a line of their own, in order and in one pass. It
 * skips anything inside reasoning tags or inside another candidate, even a broken one.
 */
export function findJson(text: string): Candidate[] {
  let candidates: Candidate[] = [];
  let position = 0;
  for (;;) {
    const match = matchFrom(JSON_OR_TAG, text, position);
    if (!match) return candidates;
    const { scalar, opening, closing } = match.groups ?? {};
    position = match.index + match[0].length;
    if (scalar) {
      candidates.push({ text: scalar, cutOff: false, incidental: false });
    } else if (opening) {
      if (!matchFrom(CLOSING_TAG, text, position)) return candidates;
      position = CLOSING_TAG.lastIndex;
    } else if (closing) {
      // Some chat templates put the opening tag in the prompt: all so far was reasoning.
      candidates = [];
    } else {
      const { end, kind } = measure(text, match.index);
      const json = text.slice(match.index, end);
      if (kind !== 'prose' && !PUNCTUATION.test(json)) {
        const incidental = CITATION_LIKE.test(json) && !standsAlone(text, match.index, end);
        candidates.push({ text: json, cutOff: kind === 'cut', incidental });
      }
      position = end;
    }
  }
}

/** Follows brackets from `start`. A square one is prose, as in `[0, 5)` or a link, until it holds a string or object. */
function measure(text: string, start: number): { end: number; kind: 'json' | 'cut' | 'prose' } {
  let depth = 0;
  let inString = false;
  let surelyJson = false;
  for (let at = start; at < text.length; at++) {
    const character = text.charAt(at);
    if (inString) {
      if (character === '\\') at++;
      else if (character === '"') inString = false;
      else if (character === '<' && matchFrom(BOUNDARY_IN_STRING, text, at)) return { end: at, kind: 'json' };
    } else if (character === '"') {
      inString = surelyJson = true;
    } else if (character === '{' || character === '[') {
      depth++;
      surelyJson ||= character === '{';
    } else if (character === '}' || character === ']') {
      if (--depth === 0) return { end: at + 1, kind: 'json' };
    } else if (surelyJson) {
      if ('`~<'.includes(character) && matchFrom(BOUNDARY, text, at)) return { end: at, kind: 'json' };
    } else if (matchFrom(PLAIN_ITEMS, text, at)) {
      at = PLAIN_ITEMS.lastIndex - 1;
    } else if (/^(?:'|…|\.\.|\/[/*])/.test(text.slice(at, at + 2))) {
      surelyJson = true;
    } else {
      return { end: at, kind: 'prose' };
    }
  }
  return { end: text.length, kind: 'cut' };
}

function standsAlone(text: string, start: number, end: number): boolean {
  return [text.charAt(start - 1), text.charAt(end)].every((neighbour) => /^[\r\n`]?$/.test(neighbour));
}

function matchFrom(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(text);
}
