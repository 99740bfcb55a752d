import { isObject } from '../../core/text/json.js';

const ITEM = /([^\s,;()]+)(\s*\([^()]*\))?/g;
const NAME = /^(\*|\w[\w*.:/@-]*)$/;
const NEGATION = /^(except|excluding|without|but|not?)$/i;

/**
 * Parses an agent file's tools, each `Name` or `Name(arguments)`, from a YAML list or from text separated by commas
 * or spaces. Returns `undefined` if any part is unclear, so "all except Write" is not read as three tools.
 */
export function readToolList(value: unknown): string[] | undefined {
  const items: unknown[] = Array.isArray(value) ? value : [value];
  if (!items.every((item) => typeof item === 'string')) return undefined;
  const text = items
    .join(',')
    .replace(/(^|\s)#.*/g, '')
    .replace(/^[ \t]*[-•][ \t]+/gm, '')
    .replace(/["'`“”‘’[\]\\]/g, '')
    .replace(/[，、]/g, ',')
    .trim();
  if (/^(all([ -]tools)?|inherit)$/i.test(text)) return ['*'];
  if (/^none$/i.test(text)) return [];

  const matches = [...text.matchAll(ITEM)];
  const isClear = matches.every(([, name = '']) => NAME.test(name) && !NEGATION.test(name));
  if (!isClear || /[()]/.test(text.replace(ITEM, ''))) return undefined;
  return matches.map(([, name = '', scope = '']) => name.replace(/\.$/, '') + scope.trim());
}

/** `tools: { write: false }`, as some hosts write it. With any tool switched on, the others are off. */
export function readToolSwitches(value: unknown): { tools: string[]; disallowedTools: string[] } | undefined {
  if (!isObject(value)) return undefined;
  const names = Object.keys(value);
  const set = (state: RegExp): string[] =>
    names.filter((name) => typeof value[name] === 'string' && state.test(value[name]));
  const [on, off] = [set(/^true$/i), set(/^false$/i)];
  if (!names.length || on.length + off.length < names.length) return undefined;
  return { tools: on.length ? on : ['*'], disallowedTools: off };
}

/** Parses names from a YAML list, or from text separated by commas. */
export function readNames(value: unknown): string[] | undefined {
  if (Array.isArray(value)) return value.every((item) => typeof item === 'string') ? value : undefined;
  if (typeof value !== 'string' || /[[\]{}\n]/.test(value)) return undefined;
  return value
    .split(',')
    .map((name) => name.trim().replace(/^(["'])(.*)\1$/, '$2'))
    .filter(Boolean);
}
