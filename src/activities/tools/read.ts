import { z } from 'zod';
import { byteLength, head } from '../../core/text/text.js';
import type { BlobRef } from '../../store/store.js';
import { count, readArguments, text } from './arguments.js';
import { mediaTypeOf, PDF, SIGNATURE_BYTES } from './media/media-type.js';
import { PAGES_PROPERTY, pagesArgument } from './media/pdf-text.js';
import { readPdf, readPicture } from './media/read-media.js';
import { Page } from './page.js';
import { withStart } from './peek.js';
import { textOf } from './text-stream.js';
import { ToolError } from './tool-error.js';
import { type ToolOutput, workspaceSpec, type WorkspaceTool } from './tool-shape.js';

const DEFAULT_LINES = 2000;

const schema = z.object({
  file_path: text,
  offset: count,
  limit: count,
  column: count,
  pages: pagesArgument,
});

export const read: WorkspaceTool = {
  spec: workspaceSpec({
    name: 'Read',
    capability: 'local-read',
    description:
      'Reads a text file, a picture or a PDF of your workspace. Each line of a text file comes after its number and a tab.',
    properties: {
      file_path: { type: 'string', description: 'Relative to the workspace.' },
      offset: { type: 'integer', description: 'First line, from 1.' },
      limit: { type: 'integer', description: `Number of lines; ${DEFAULT_LINES} by default.` },
      column: { type: 'integer', description: 'Where to start in a very long first line.' },
      pages: PAGES_PROPERTY,
    },
    required: ['file_path'],
    quick: true,
  }),

  async run(args, context) {
    const { file_path, ...where } = readArguments(schema, args);
    const file = context.workspace.file(file_path);
    return withStart<string | ToolOutput>(
      context.workspace.chunks(file),
      SIGNATURE_BYTES,
      (start, content) => {
        const type = mediaTypeOf(start);
        if (type === undefined) return readText(file, content, where, context.resultBytes);
        return type === PDF ? readPdf(file, content, where, context) : readPicture(file, content);
      },
    );
  },
};

async function readText(
  file: BlobRef,
  content: AsyncIterable<Buffer>,
  { offset = 1, limit = 0, column = 1 }: Omit<z.infer<typeof schema>, 'file_path'>,
  resultBytes: number,
): Promise<string> {
  const start = { line: Math.max(offset, 1), column: Math.max(column, 1) };
  const page = new Page(resultBytes, limit || DEFAULT_LINES);
  const cut = (shown: string[], next: string) =>
    `${shown.join('\n')}\n[cut: the file has ${file.size_bytes} bytes in all. Go on with ${next}.]`;

  for await (const [number, line] of linesFrom(textOf(content), start, resultBytes)) {
    const label = `${number}\t`;
    if (number === start.line && byteLength(label + line) > page.room) {
      const part = fitting(line, page.room - label.length);
      return cut([label + part], `offset=${number}, column=${start.column + part.length}`);
    }
    if (!page.add(label + line)) return cut(page.lines, `offset=${number}`);
  }
  return page.lines.join('\n') || '[The file is empty.]';
}

/** Numbered lines from a position on. It ends with the first that is longer than `longest`, cut short. */
async function* linesFrom(
  pieces: AsyncIterable<string>,
  start: { line: number; column: number },
  longest: number,
): AsyncGenerator<[number, string]> {
  let number = 1;
  let line = '';
  let skip = start.column - 1;
  let unended = false;
  for await (const piece of pieces) {
    for (let from = 0; from < piece.length;) {
      const newline = piece.indexOf('\n', from);
      const end = newline === -1 ? piece.length : newline;
      unended = newline === -1;
      if (number >= start.line) {
        line += piece.slice(from + skip, end);
        skip = unended ? Math.max(0, skip - (end - from)) : 0;
        if (!unended || line.length > longest) yield [number, line];
        if (line.length > longest) return;
        if (!unended) line = '';
      }
      if (!unended) number += 1;
      from = end + 1;
    }
  }
  const total = unended ? number : number - 1;
  if (start.line > Math.max(total, 1)) {
    throw new ToolError(`The file has only ${total} lines. Lower the offset.`);
  }
  if (unended) yield [number, line];
}

/** As much of a line as fits in `bytes` of UTF-8. */
function fitting(line: string, bytes: number): string {
  const { read } = new TextEncoder().encodeInto(line, new Uint8Array(Math.max(bytes, 4)));
  return head(line, read);
}
