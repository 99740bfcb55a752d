import type * as HtmlToText from 'html-to-text';
import { quote } from '../../core/text/text.js';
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

/**
 * Nothing here indents, aligns or repeats without bound: with the library's own lists, quotations and
 * tables, a hostile page of 5 MiB grows to gigabytes.
 */
const HTML_TO_TEXT: Job<typeof HtmlToText, null, { html: string; url: string }, string> = {
  library: 'html-to-text',
  seconds: 10,
  tooSlow: 'The page took too long to turn into text.',
  prepare:
    (_setup, { convert }) =>
    ({ html, url }) => {
      const line = { leadingLineBreaks: 1, trailingLineBreaks: 1 };
      const selectors = Object.entries({
        skip: 'script style template svg img iframe select',
        block: 'title table caption tr dt dd figcaption summary details blockquote',
        heading: 'h1 h2 h3 h4 h5 h6',
        list: 'ul ol',
        item: 'li',
        cell: 'td th',
        link: 'a',
      }).flatMap(([format, tags]) =>
        tags.split(' ').map((selector) => ({ selector, format, options: line })),
      );
      /** For each open list, its next number, or `undefined` when it has bullets. */
      const lists: (number | undefined)[] = [];
      let roomForLinks = 1_000_000;

      const formatters: Record<string, HtmlToText.FormatCallback> = {
        heading(element, walk, builder) {
          builder.openBlock({ leadingLineBreaks: 2 });
          builder.addInline(`${'#'.repeat(Number(element.name?.[1]))} `);
          walk(element.children, builder);
          builder.closeBlock({ trailingLineBreaks: 2 });
        },
        list(element, walk, builder) {
          lists.push(element.name === 'ol' ? 1 : undefined);
          walk(element.children, builder);
          lists.pop();
        },
        item(element, walk, builder) {
          const number = lists.at(-1);
          if (number !== undefined) lists[lists.length - 1] = number + 1;
          builder.openBlock(line);
          builder.addLiteral(
            '  '.repeat(lists.slice(1, 5).length) + (number === undefined ? '*' : `${number}.`),
          );
          builder.addInline(' ');
          walk(element.children, builder);
          builder.closeBlock(line);
        },
        cell(element, walk, builder) {
          builder.addInline(' | ');
          walk(element.children, builder);
        },
        link(element, walk, builder) {
          walk(element.children, builder);
          const { href = '#' } = element.attribs as { href?: string };
          if (roomForLinks <= 0 || href.startsWith('#') || !URL.canParse(href, url)) return;
          const target = new URL(href, url).href;
          roomForLinks -= target.length;
          if (/^(https?|mailto):/.test(target)) builder.addInline(` [${target}]`);
        },
      };
      const whole = { baseElements: { selectors: [] }, limits: { maxDepth: 1500 } };
      return convert(html, { ...whole, wordwrap: false, selectors, formatters }).trim();
    },
};
