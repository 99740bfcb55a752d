import { canonicalJson, isDeeperThan, isObject, parseJson } from '../../core/text/json.js';

export interface Reading {
  json: string;
  /** What the server did to the arguments, if they had to be repaired. */
  repair?: string;
}

/** A piece that starts with this much of the earlier text repeats it, and is no nested look-alike. */
const SURELY_REPEATED = 256;
const MAX_ENCODINGS = 3;
const MAX_COMPARED_DEPTH = 100;

/** The arguments of one tool call, while they stream in. */
export class CallArguments {
  /** The pieces one after another, which is how the formats define them. */
  #joined = '';
  /** The same, except that a piece which starts over replaces what came before it. */
  #restarted = '';
  #mayBeClosed = false;

  /** The arguments with no repair. */
  get asSent(): string {
    return this.#joined;
  }

  add(piece: string): this {
    const before = this.#restarted;
    const repeats = piece.length >= before.length && piece.startsWith(before);
    const outgrows = repeats && piece.length > before.length && before.length > SURELY_REPEATED;
    this.#joined = outgrows ? piece : this.#joined + piece;
    this.#restarted = repeats || (before === '{}' && piece.startsWith('{')) ? piece : before + piece;
    if (piece.trim() !== '') this.#mayBeClosed = /["}]$/.test(piece.trimEnd());
    return this;
  }

  /** Whether a whole object has come. An empty one does not count, because it may be a placeholder. */
  isWhole(): boolean {
    const value = this.#mayBeClosed ? parseJson(this.read().json) : undefined;
    return isObject(value) && !isEmpty(value);
  }

  /** Arguments that have no single reading, such as JSON that was cut off, are returned as they came. */
  read(): Reading {
    const joined = readObject(this.#joined);
    if (joined) return joined;
    const restarted = readObject(this.#restarted);
    if (!restarted) return { json: this.#joined };
    return { json: restarted.json, repair: 'argument pieces that repeat the earlier ones' };
  }
}

/** A text that is equal for arguments that differ only in their spacing and the order of their keys. */
export function comparable(json: string): string {
  const value = parseJson(json);
  return value === undefined || isDeeperThan(value, MAX_COMPARED_DEPTH) ? json : canonicalJson(value);
}

function readObject(text: string, encodings = 0): Reading | undefined {
  if (text.trim() === '') return { json: text };
  const value = parseJson(text);
  if (isObject(value)) return { json: text };
  if (value === null) return { json: '{}', repair: 'null for no arguments' };

  // Some servers escape the text a second time and leave out the quotes around it.
  const decoded = text.startsWith('{\\') ? parseJson(`"${text}"`) : value;
  if (typeof decoded === 'string') {
    const inner = encodings < MAX_ENCODINGS ? readObject(decoded, encodings + 1) : undefined;
    return inner && { json: inner.json, repair: 'arguments encoded twice' };
  }

  const objects = objectsIn(text);
  if (!objects) return undefined;
  const filled = objects.filter((object) => comparable(object) !== '{}');
  if (new Set(filled.map(comparable)).size > 1) return undefined;
  const repair = filled.length > 1 ? 'arguments sent twice' : 'an empty object beside the arguments';
  return { json: filled[0] ?? '{}', repair };
}

/** Splits a text that consists of whole JSON objects and nothing else. */
function objectsIn(text: string): string[] | undefined {
  const objects: string[] = [];
  let [start, depth, inString] = [0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') inString = !inString;
    else if (inString) at += character === '\\' ? 1 : 0;
    else if (character === '{') depth++;
    else if (character === '}' && --depth === 0) {
      objects.push(text.slice(start, at + 1).trim());
      start = at + 1;
    }
  }
  const isAll = text.slice(start).trim() === '' && objects.every((object) => isObject(parseJson(object)));
  return isAll ? objects : undefined;
}

function isEmpty(object: object): boolean {
  return Object.keys(object).length === 0;
}
