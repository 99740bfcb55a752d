import type * as Re2 from 're2js';
import { KIB, MIB } from '../../core/limits/limits.js';
import { type Job, runOnThread } from './thread.js';
import { ToolError } from './tool-error.js';

/** How much text goes to the thread at a time. */
const BLOCK_CHARS = 256 * KIB;
/** A match across lines needs the whole file at once. */
const MULTILINE_CHARS = 16 * MIB;

export interface Search {
  pattern: string;
  ignoreCase: boolean;
  multiline: boolean;
}

/** A run of whole lines, and for each line that matched, its index and where the match begins. */
export interface Block {
  text: string;
  matches: Map<number, number>;
}

/** Throws a `ToolError` that says what is wrong with the pattern, if anything is. */
export async function checkSearch(search: Search, signal: AbortSignal): Promise<void> {
  await runOnThread(SEARCH, search, '', signal);
}

export async function* searchFile(
  pieces: AsyncIterable<string>,
  search: Search,
  signal: AbortSignal,
): AsyncGenerator<Block> {
  const searched = async (text: string) => ({
    text,
    matches: await runOnThread(SEARCH, search, text, signal),
  });
  let pending = '';
  for await (const piece of pieces) {
    const newline = search.multiline || pending.length < BLOCK_CHARS ? -1 : piece.lastIndexOf('\n');
    if (newline === -1) {
      pending += piece;
    } else {
      yield await searched(pending + piece.slice(0, newline));
      pending = piece.slice(newline + 1);
    }
    if (search.multiline && pending.length > MULTILINE_CHARS) {
      throw new ToolError(
        'A file is too large for a multiline search. Leave it out, or search line by line.',
      );
    }
  }
  if (pending !== '') yield await searched(pending.endsWith('\n') ? pending.slice(0, -1) : pending);
}

/** RE2 has the syntax of ripgrep, which models know, and takes linear time on any pattern. */
const SEARCH: Job<typeof Re2, Search, string, Map<number, number>> = {
  library: 're2js',
  seconds: 10,
  tooSlow: 'The search took too long. Use a simpler pattern, or narrow it with path or glob.',
  prepare: ({ pattern, ignoreCase, multiline }, { RE2JS }) => {
    const flags =
      (ignoreCase ? RE2JS.CASE_INSENSITIVE : 0) | (multiline ? RE2JS.MULTILINE | RE2JS.DOTALL : 0);
    let regex: Re2.RE2JS;
    try {
      regex = RE2JS.compile(RE2JS.translateRegExp(pattern), flags);
    } catch (cause) {
      const reason = (cause as Error).message.slice(0, 200);
      throw new Error(
        `Invalid pattern (${reason}). Escape a literal ( ) [ ] * + ? with a backslash. Lookaround and backreferences are not supported.`,
        { cause },
      );
    }

    return (text) => {
      const lines = text.split('\n');
      const matches = new Map<number, number>();
      if (!multiline) {
        lines.forEach((line, index) => {
          if (!regex.test(line)) return;
          // Finding the place is much slower than testing, and matters only in a line that will be cut.
          const matcher = line.length > 200 ? regex.matcher(line) : undefined;
          matches.set(index, matcher?.find() ? matcher.start() : 0);
        });
        return matches;
      }
      const matcher = regex.matcher(text);
      let [lineStart, more] = [0, matcher.find()];
      lines.forEach((line, index) => {
        const nextStart = lineStart + line.length + 1;
        if (more && matcher.start() < nextStart) matches.set(index, Math.max(0, matcher.start() - lineStart));
        while (more && matcher.start() < nextStart && matcher.end() <= nextStart) more = matcher.find();
        lineStart = nextStart;
      });
      return matches;
    };
  },
};
