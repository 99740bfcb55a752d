import { structuredPatch } from 'diff';

const CONTEXT_LINES = 3;
const NO_FINAL_NEWLINE = '\\ No newline at end of file';

/** The hunks of a unified diff. If the search for common lines takes over `timeoutMs`, one hunk replaces all. */
export function toHunks(before: string, after: string, timeoutMs: number): string {
  const patch =
    before === '' || after === ''
      ? undefined
      : structuredPatch('', '', before, after, '', '', { context: CONTEXT_LINES, timeout: timeoutMs });
  return (patch?.hunks ?? [replacing(before, after)])
    .map(({ oldStart, oldLines, newStart, newLines, lines }) => {
      return `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join('\n')}\n`;
    })
    .join('');
}

function replacing(before: string, after: string) {
  const [removed, added] = [marked('-', before), marked('+', after)];
  const lines = removed.lines.concat(added.lines);
  return { oldStart: 1, oldLines: removed.count, newStart: 1, newLines: added.count, lines };
}

function marked(mark: string, text: string): { lines: string[]; count: number } {
  const lines = text.split('\n').map((line) => mark + line);
  const count = lines.length;
  return lines.at(-1) === mark
    ? { lines: lines.slice(0, -1), count: count - 1 }
    : { lines: lines.concat(NO_FINAL_NEWLINE), count };
}

/** An empty range names the line before it. */
function range(start: number, count: number): string {
  if (count === 1) return String(start);
  return `${count === 0 ? start - 1 : start},${count}`;
}
