import { z } from 'zod';
import { text } from '../arguments.js';
import { Page } from '../page.js';
import { ToolError } from '../tool-error.js';
import { parseRanges, writeRanges } from './page-ranges.js';
import type { PdfPage } from './pdf-job.js';
import { PDF_LIMITS, readPdfPages } from './pdf-process.js';

export const PAGES_PROPERTY = { type: 'string', description: 'Of a PDF, such as "3" or "1-5".' };
/** Models also send a list of numbers. */
export const pagesArgument = z
  .preprocess((value) => (Array.isArray(value) ? value.join() : value), text)
  .optional();

/** Lines are broken at this length, so that any page can be read in parts. */
const LINES = /[^\n]{1,1000}/gu;

export interface PdfRequest {
  pages?: string;
  /** The line to start at in the first page, from 1. */
  offset?: number;
  resultBytes: number;
}

/** As many of the wanted pages as fit in one result, and how to go on. Throws as `readPdfPages` does. */
export async function pdfText(
  content: AsyncIterable<Buffer> | Buffer[],
  { pages: wanted = '', offset = 1, resultBytes }: PdfRequest,
  signal: AbortSignal,
): Promise<string> {
  const ranges = parseRanges(wanted);
  const job = { ranges, chars: resultBytes, limits: PDF_LIMITS };
  const { total, pages } = await readPdfPages(content, job, signal);
  const [first, ...others] = pages;
  if (!first) throw new ToolError(`The PDF ends at page ${total}. Ask for pages up to that.`);

  const result = new Page(resultBytes);
  const heading = ({ number }: PdfPage): string => `[Page ${number} of ${total}]`;
  function ending(from: number, more = ''): string {
    const rest = writeRanges(ranges, from, total);
    return [
      ...result.lines,
      ...(rest ? [`[cut: there is more. Go on with pages="${rest}"${more}.]`] : []),
    ].join('\n');
  }

  const lines = linesOf(first);
  const start = Math.max(offset, 1);
  if (start > lines.length) {
    throw new ToolError(
      `Page ${first.number} ends at line ${lines.length}. Lower the offset, or choose pages.`,
    );
  }
  for (const [index, line] of lines.slice(start - 1).entries()) {
    const isAdded = result.add(index === 0 ? `${heading(first)}\n${line}` : line);
    if (!isAdded) return ending(first.number, `, offset=${start + index}`);
  }
  // Only the first page is ever split.
  let last = first;
  for (const page of others) {
    if (!result.add([heading(page), ...linesOf(page)].join('\n'))) break;
    last = page;
  }
  return ending(last.number + 1);
}

function linesOf({ text }: PdfPage): string[] {
  if (text === null) return ['[This page is damaged, so it cannot be read.]'];
  const lines = text.trim().match(LINES);
  return lines ?? ['[This page has no text layer. It may be a scan, a drawing or blank.]'];
}
