import { distance } from 'fastest-levenshtein';

const MAX_SUGGESTIONS = 3;
/** How much of the text is looked at, and how much of that is compared: room for two IDs end to end. */
const READ_CHARS = 512;
const COMPARED_CHARS = 64;
/** Two random IDs share this many leading or trailing digits once in 16 million pairs. */
const DISTINCTIVE_DIGITS = 6;

/**
 * The kinds of similarity, strongest first. When a model splices two IDs together, the start is from the ID that it
 * meant.
 */
const TYPO = 0;
const SAME_HEAD = 1;
const RESEMBLANCE = 2;

interface Likeness {
  kind: number;
  edits: number;
  head: number;
}

/**
 * Returns up to three rows that `sent` may have meant, most similar first. If none is similar, it returns the latest
 * rows. `rows` come latest first, and that order breaks ties.
 */
export function suggestIds<Row extends { delegation_id: string }>(sent: string, rows: Row[]): Row[] {
  const texts = readings(sent);
  const near = rows
    .flatMap((row) => {
      const id = row.delegation_id.replaceAll('-', '');
      const [best] = texts.flatMap((text) => likeness(text, id) ?? []).sort(nearestFirst);
      return best ? [{ row, ...best }] : [];
    })
    .sort(nearestFirst)
    .map(({ row }) => row);
  return (near.length > 0 ? near : rows).slice(0, MAX_SUGGESTIONS);
}

/** The text without punctuation and, in case words surround the ID, its longest run of hex digits. */
function readings(sent: string): string[] {
  const text = sent.trimStart().slice(0, READ_CHARS).toLowerCase();
  const whole = text.replace(/[^\da-z]/g, '');
  const runs = text.replaceAll('-', '').match(/[\da-f]{8,}/g) ?? [];
  const [longest = ''] = [...runs].sort((a, b) => b.length - a.length);
  return [whole, longest].filter(Boolean).map((reading) => reading.slice(0, COMPARED_CHARS));
}

function likeness(text: string, id: string): Likeness | undefined {
  const head = countWhile((index) => text[index] === id[index], text.length);
  const tail = countWhile((index) => text.at(-1 - index) === id.at(-1 - index), text.length);
  const isCut =
    head === text.length || (text.length >= 4 && (head + tail >= text.length || id.includes(text)));
  const edits = isCut ? 0 : Math.min(distance(text, id), distance(text, id.slice(0, text.length)));

  if (edits <= text.length / 10) return { kind: TYPO, edits, head };
  if (head >= DISTINCTIVE_DIGITS) return { kind: SAME_HEAD, edits, head };
  if (tail >= DISTINCTIVE_DIGITS || edits <= text.length * 0.4) return { kind: RESEMBLANCE, edits, head };
  return undefined;
}

function nearestFirst(a: Likeness, b: Likeness): number {
  return a.kind - b.kind || a.edits - b.edits || b.head - a.head;
}

function countWhile(holds: (index: number) => boolean, limit: number): number {
  let count = 0;
  while (count < limit && holds(count)) count++;
  return count;
}
