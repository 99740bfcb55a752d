import type * as HtmlToText from 'html-to-text';
import { quote } from '../../core/text.js';
import type { Download } from './download.js';
import { decodeWindows1252, detectEncoding } from './encoding.js';
import { type Job, runOnThread } from './thread.js';
import { ToolError } from './tool-error.js';

/** A download as text that a model can read. Throws `ToolError` when it is none. */
export async function pageText(page: Download, signal: AbortSignal): Promise<string> {
  const type = page.contentType.replace(/;.*/, '').trim().toLowerCase();
  const start = page.body.toString('latin1', 0, 4096);
  const isHtml = type === '' ? /<(!doctype html|html|body)\b/i.test(start) : /\bx?html\b/.test(type);
  const text = /^(image\/(?!svg)|audio\/|video\/|font\/)/.test(type)
    ? undefined
    : decode(page, start, isHtml);
  if (text === undefined) throw new ToolError(`The URL gives binary content (${quote(type)}), not text.`);
  return isHtml ? runOnThread(HTML_TO_TEXT, null, { html: text, url: page.url.href }, signal) : text;
}

/** In a browser's order: a byte order mark, the header, the page's own word, then a guess. */
function decode({ body, contentType, cut }: Download, start: string, isHtml: boolean): string | undefined {
  const detected = detectEncoding(body);
  if (detected === 'binary' && !/utf-16/i.test(contentType)) return undefined;
  const labels = [
    start.startsWith('\xEF\xBB\xBF') ? 'utf-8' : undefined,
    detected.startsWith('utf-16') ? detected : undefined,
    /charset\s*=\s*["']?([\w-]+)/i.exec(contentType)?.[1],
    (isHtml ? /<meta\b[^<>]*charset=["']?(?!utf-16)([\w-]+)/i : /^<\?xml[^>]*encoding=["']([\w-]+)/).exec(
      start,
    )?.[1],
  ];
  for (const label of [...labels.filter(Boolean), undefined]) {
    try {
      const decoder = new TextDecoder(label, { fatal: label === undefined });
      if (decoder.encoding === 'windows-1252') break;
      return decoder.decode(body, { stream: cut });
    } catch {
      // The label is unknown, or unlabelled bytes are not UTF-8.
    }
  }
  return decodeWindows1252(body);
}

const HTML_TO_TEXT: Job<typeof HtmlToText, null, { html: string; url: string }, string> = {
  library: 'html-to-text',
  tooSlow: 'The page took too long to turn into text.',
  prepare: (_setup, { convert }) => {
    const skipped = ['script', 'style', 'template', 'svg', 'img', 'iframe', 'select'];
    const headings = ['h1', 'h2', 'h3', 'h4', 'h5', 'h6'];
    const blocks = ['title', 'table', 'caption', 'tr', 'dt', 'dd', 'figcaption', 'summary', 'details'];
    const line = { leadingLineBreaks: 1, trailingLineBreaks: 1 };

    return ({ html, url }) =>
      convert(html, {
        wordwrap: false,
        baseElements: { selectors: [] },
        limits: { maxDepth: 500 },
        formatters: {
          heading(element, walk, builder) {
            builder.openBlock({ leadingLineBreaks: 2 });
            builder.addInline(`${'#'.repeat(Number(element.name?.[1]))} `);
            walk(element.children, builder);
            builder.closeBlock({ trailingLineBreaks: 2 });
          },
          // Aligned columns would spend a result on spaces, and grow with the square of a hostile table.
          cell(element, walk, builder) {
            builder.addInline(' | ');
            walk(element.children, builder);
          },
          link(element, walk, builder) {
            walk(element.children, builder);
            const { href = '#' } = element.attribs as { href?: string };
            const target = !href.startsWith('#') && URL.canParse(href, url) ? new URL(href, url).href : '';
            if (/^(https?|mailto):/.test(target)) builder.addInline(` [${target}]`);
          },
        },
        selectors: [
          ...skipped.map((selector) => ({ selector, format: 'skip' })),
          ...headings.map((selector) => ({ selector, format: 'heading' })),
          ...blocks.map((selector) => ({ selector, format: 'block', options: line })),
          { selector: 'td', format: 'cell' },
          { selector: 'th', format: 'cell' },
          { selector: 'a', format: 'link' },
        ],
      }).trim();
  },
};
