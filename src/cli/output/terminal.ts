/** All output goes through this file, so that untrusted text cannot send control sequences to the terminal. */
import { styleText } from 'node:util';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow';

/** Control characters other than tab and newline, and the bidirectional marks that reorder text. */
const UNSAFE = /[^\P{Cc}\t\n]|[\u202A-\u202E\u2066-\u2069]/gu;

/** Escapes unsafe characters as JSON does. They become visible, and JSON output keeps its value. */
export function printable(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(UNSAFE, spellOut);
}

/**
 * Characters that are invisible or look like a plain space: controls, format marks, fillers, variation selectors,
 * unassigned characters and the empty Braille cell. It also matches a long run of combining marks, which can cover
 * other lines.
 */
const UNSEEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|\p{M}{4,}/gu;

/** Stricter than `printable`, for text that a person must see exactly. It takes joined emoji apart. */
export function visible(text: string): string {
  return text.replace(UNSEEN, spellOut);
}

function spellOut(text: string): string {
  return text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A line of the command's result, on standard output. */
export function print(text = '', style?: Style): void {
  write(process.stdout, text, style);
}

/** A line of progress, advice or error, on standard error. */
export function note(text = '', style?: Style): void {
  write(process.stderr, text, style);
}

export function warn(warnings: string[]): void {
  for (const warning of warnings) note(`warning: ${warning}`, 'yellow');
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

/** Text that a program may need byte for byte. A terminal gets it with unsafe characters spelt out. */
export function printExact(text: string): void {
  process.stdout.write(process.stdout.isTTY ? printable(text) : text);
}

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== 'dumb';
}

function write(stream: NodeJS.WriteStream, text: string, style?: Style): void {
  const safe = printable(text);
  const styled = style && isTerminal(stream) && stream.hasColors();
  stream.write(`${styled ? styleText(style, safe, { validateStream: false }) : safe}\n`);
}
