/** Reads single values as models really write them. `undefined` means that nothing was given. */
import { nameKey } from '../agent.js';
import { isDeeperThan, isObject, parseJson } from '../text/json.js';
import { quote } from '../text/text.js';

/** A value that cannot be read. The message finishes a sentence that begins with the field's name. */
export class Unreadable extends Error {}

const WORD_FOR_NOTHING = /^["'`<(]?(null|none|nil|undefined|n\/a|false)?["'`>)]?$/i;
const TEXT_TYPE = /^(str|string|text)$/i;
const ITEM_KEY = /^(path|file|file_?path|file_?name|id|delegation_?id)$/i;
/** Where a schema fragment keeps its text, the likeliest first, and what else such a fragment may hold. */
const TEXT_KEYS = ['value', 'text', 'content', 'description'];
const FRAGMENT_KEYS = [...TEXT_KEYS, 'type', 'title', 'required', 'nullable', 'minLength', 'maxLength'];
/** Past any real value, and well within what `JSON.stringify` can recurse into. */
const MAX_DEPTH = 200;

/** Whether a value is what a model writes in a field that it has no use for. */
export function isEmpty(value: unknown): boolean {
  if (typeof value === 'string') return value.trim() === '';
  return typeof value === 'object' && value !== null ? Object.keys(value).length === 0 : !value;
}

/** As `isEmpty`, for fields that hold no prose, where "null" or "N/A" also means nothing. */
export function isNothing(value: unknown): boolean {
  return isEmpty(value) || (typeof value === 'string' && WORD_FOR_NOTHING.test(value.trim()));
}

/** The value that a text holds as JSON, perhaps fenced or encoded twice. Anything else comes back as it is. */
export function decode(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const text = value.trim();
  const unfenced =
    text.startsWith('```') && text.endsWith('```') ? text.slice(3, -3).replace(/^json/i, '') : text;
  const parsed = /^\s*["[{]/.test(unfenced) ? parseJson(unfenced) : undefined;
  return parsed === undefined ? value : decode(parsed);
}

/** What `{ type: 'string', description: 'Do this.' }` wraps. Anything else comes back as it is. */
function unwrap(value: unknown): unknown {
  if (!isObject(value) || !Object.keys(value).every((key) => FRAGMENT_KEYS.includes(key))) return value;
  const text = TEXT_KEYS.map((key) => value[key]).find((member) => !isEmpty(member));
  return isTextFragment(value) || Object.keys(value).length === 1 ? text : value;
}

function isTextFragment(value: unknown): boolean {
  return isObject(value) && typeof value.type === 'string' && TEXT_TYPE.test(value.type);
}

/** Text, verbatim. */
export function readText(value: unknown): string | undefined {
  const text = unwrap(value);
  if (typeof text === 'string') return text;
  if (isEmpty(text)) return undefined;
  throw new Unreadable('must be plain text');
}

/** Text, verbatim, or any other data as its JSON. */
export function readTextOrData(value: unknown): string | undefined {
  const data = isTextFragment(value) ? unwrap(value) : value;
  if (typeof data === 'string') return data || undefined;
  if (isEmpty(data)) return undefined;
  if (isDeeperThan(data, MAX_DEPTH)) throw new Unreadable('is nested too deeply: send it as plain text');
  return JSON.stringify(data);
}

/** A name, as sent. Even "none" may be one. */
export function readName(value: unknown): string | undefined {
  const inner = unwrap(value);
  const name: unknown = Array.isArray(inner) && inner.length === 1 ? inner[0] : inner;
  if (isEmpty(name)) return undefined;
  if (typeof name === 'string' || typeof name === 'number') return String(name);
  throw new Unreadable('must be one string');
}

/** An ID or a cursor, as sent. */
export function readToken(value: unknown): string | undefined {
  const token = readName(value);
  return isNothing(token) ? undefined : token;
}

/** One of `choices`, in any case and spacing. `synonyms` maps other words to a choice, or to none. */
export function readChoice<Choice extends string>(
  value: unknown,
  choices: readonly Choice[],
  synonyms: Record<string, Choice | undefined> = {},
): Choice | undefined {
  const word = unwrap(decode(value));
  if (isNothing(word)) return undefined;
  const advice = `must be one of: ${choices.join(', ')}`;
  if (typeof word !== 'string') throw new Unreadable(advice);
  const key = nameKey(word);
  if (Object.hasOwn(synonyms, key)) return synonyms[key];
  const choice = choices.find((candidate) => candidate === key);
  if (choice === undefined) throw new Unreadable(`${advice} (not ${quote(word)})`);
  return choice;
}

/** A positive number, perhaps written as text. Zero is a number's empty value. */
export function readNumber(value: unknown): number | undefined {
  const given = unwrap(decode(value));
  if (isNothing(given)) return undefined;
  const number =
    typeof given === 'string' ? Number(given.trim().replace(/(?:s|secs?|seconds?)$/i, '')) : given;
  if (typeof number !== 'number' || !Number.isFinite(number) || number < 0) {
    throw new Unreadable('must be a positive number');
  }
  return number || undefined;
}

/** A list of strings, from a list, its JSON, its Python spelling, or a single string. */
export function readList(value: unknown): string[] {
  const given = decode(unwrap(value));
  if (isNothing(given)) return [];
  const list: unknown[] = Array.isArray(given) ? given : (pythonList(given) ?? [given]);
  const items = list.map(itemOf).filter((item) => !isNothing(item));
  if (items.every((item) => typeof item === 'string')) return items;
  throw new Unreadable('must be a list of strings');
}

function pythonList(value: unknown): string[] | undefined {
  const [, inside] = typeof value === 'string' ? (/^\[\s*'([^]*)'\s*]$/.exec(value.trim()) ?? []) : [];
  return inside?.split(/', ?'/);
}

/** What `{ path: 'a.md' }` stands for. */
function itemOf(item: unknown): unknown {
  const [key, ...others] = isObject(item) ? Object.keys(item) : [];
  return isObject(item) && key !== undefined && others.length === 0 && ITEM_KEY.test(key) ? item[key] : item;
}
