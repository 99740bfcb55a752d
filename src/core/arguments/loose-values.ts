/** Parses argument values leniently, in the forms that models send. `undefined` means that nothing was given. */
import { nameKey } from '../agent.js';
import { isDeeperThan, isObject, parseJson } from '../text/json.js';
import { quote } from '../text/text.js';

/** A value that cannot be read. The message finishes a sentence that begins with the field's name. */
export class UnreadableValue extends Error {}

const WORD_FOR_NOTHING = /^["'`<(]?(null|none|nil|undefined|n\/a|false)?["'`>)]?$/i;
const TEXT_TYPE = /^(str|string|text)$/i;
const ITEM_KEY = /^(path|file|file_?path|file_?name|id|delegation_?id)$/i;
const QUOTED = /"[^"]*"|'[^']*'/g;
/** The start or the end of a list, or a bracket that never closes. A path such as `[id].tsx` is none of these. */
const PART_OF_LIST = /^\[\s*["'{]|["']\s*]$|^\[[^\]]*$/;
/** Where a schema fragment keeps its text, the likeliest first, and what else such a fragment may hold. */
const TEXT_KEYS = ['value', 'text', 'content', 'description'];
const FRAGMENT_KEYS = [...TEXT_KEYS, 'type', 'title', 'required', 'nullable', 'minLength', 'maxLength'];
/** Deeper than any real value, and shallow enough that `JSON.stringify` cannot overflow the stack. */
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

/**
 * Extracts the text from a schema fragment such as `{ type: 'string', description: 'Do this.' }`. Anything else is
 * returned unchanged.
 */
function unwrap(value: unknown): unknown {
  if (!isObject(value) || !Object.keys(value).every((key) => FRAGMENT_KEYS.includes(key))) return value;
  const text = TEXT_KEYS.map((key) => value[key]).find((member) => !isEmpty(member));
  return isTextFragment(value) || Object.keys(value).length === 1 ? text : value;
}

function isTextFragment(value: unknown): boolean {
  return isObject(value) && typeof value.type === 'string' && TEXT_TYPE.test(value.type);
}

/** Unwraps a list with one item. Anything else is returned unchanged. */
function only(value: unknown): unknown {
  return Array.isArray(value) && value.length === 1 ? (value[0] as unknown) : value;
}

/** As `only`, for a field that holds no prose, where the list may also be written out as text. */
function onlyWord(value: unknown): unknown {
  const given = only(unwrap(value));
  if (typeof given !== 'string') return unwrap(given);
  return only(listIn(given) ?? /^\s*\[([\w .-]+)]\s*$/.exec(given)?.[1] ?? given);
}

/** The list that a text spells out: as JSON, as Python writes it, or with a comma too many. */
function listIn(text: string): unknown[] | undefined {
  const decoded = decode(text);
  if (Array.isArray(decoded)) return decoded as unknown[];
  if (!/^\[[\s,]*]$/.test(text.replace(QUOTED, '').trim())) return undefined;
  return text.match(QUOTED)?.map((item) => item.slice(1, -1));
}

/** Text, verbatim. */
export function readText(value: unknown): string | undefined {
  const text = unwrap(only(value));
  if (typeof text === 'string') return text;
  if (isEmpty(text)) return undefined;
  throw new UnreadableValue('must be plain text');
}

/** Text, verbatim, or any other data as its JSON. */
export function readTextOrData(value: unknown): string | undefined {
  const data = isTextFragment(value) ? unwrap(value) : value;
  const text = only(data);
  if (typeof text === 'string') return text || undefined;
  if (isEmpty(data)) return undefined;
  if (isDeeperThan(data, MAX_DEPTH)) throw new UnreadableValue('is nested too deeply: send it as plain text');
  return JSON.stringify(data);
}

/** Reads a name as sent. "none" is not treated as empty, because it may be a real name. */
export function readName(value: unknown): string | undefined {
  const name = onlyWord(value);
  if (isEmpty(name)) return undefined;
  if (typeof name === 'string' || typeof name === 'number') return String(name);
  throw new UnreadableValue('must be one string');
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
  const word = onlyWord(decode(value));
  if (isNothing(word)) return undefined;
  const advice = `must be one of: ${choices.join(', ')}`;
  if (typeof word !== 'string') throw new UnreadableValue(advice);
  const key = nameKey(word);
  if (Object.hasOwn(synonyms, key)) return synonyms[key];
  const choice = choices.find((candidate) => candidate === key);
  if (choice === undefined) throw new UnreadableValue(`${advice} (not ${quote(word)})`);
  return choice;
}

/** Reads a positive number, which may be written as text. Zero means that none was given. */
export function readNumber(value: unknown): number | undefined {
  const given = onlyWord(decode(value));
  if (isNothing(given)) return undefined;
  const number =
    typeof given === 'string' ? Number(given.trim().replace(/(?:s|secs?|seconds?)$/i, '')) : given;
  if (typeof number !== 'number' || !Number.isFinite(number) || number < 0) {
    throw new UnreadableValue('must be a positive number');
  }
  return number || undefined;
}

/** A list of strings, from a list, its JSON, its Python spelling, or a single string. */
export function readList(value: unknown): string[] {
  const given = decode(unwrap(value));
  if (isNothing(given)) return [];
  const items = [given]
    .flat()
    .flatMap(spreadList)
    .map(itemOf)
    .filter((item) => !isNothing(item));
  if (items.every((item) => typeof item === 'string')) return items;
  throw new UnreadableValue('must be a list of strings');
}

/** The items of a list's text, or else the value alone. A list that was cut off is never completed. */
function spreadList(value: unknown): unknown[] {
  if (typeof value !== 'string') return [value];
  const list = listIn(value);
  if (list || !PART_OF_LIST.test(value.trim())) return list ?? [value];
  throw new UnreadableValue('is a list that is cut off or broken: send it whole, like ["a", "b"]');
}

/** Unwraps a list item such as `{ path: 'a.md' }`. */
function itemOf(item: unknown): unknown {
  const [key, ...others] = isObject(item) ? Object.keys(item) : [];
  return isObject(item) && key !== undefined && others.length === 0 && ITEM_KEY.test(key) ? item[key] : item;
}
