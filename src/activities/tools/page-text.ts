import pLimit from 'p-limit';
import { KIB } from '../../core/limits/limits.js';
import { head, quote } from '../../core/text/text.js';
import type { Download } from './download.js';
import { decodeWindows1252, detectEncoding } from './encoding.js';
import { HTML_TO_TEXT } from './html-to-text.js';
import { runOnThread } from './thread.js';
import { ToolError } from './tool-error.js';

/** `limits.toolResultBytes` cannot be set higher than this, so more text would never be shown. */
const MAX_CHARS = 512 * KIB;

/** Pages take two threads at most, which leaves the others to searches. A page that waits is not yet decoded. */
const inTurn = pLimit(2);

/** A download as text that a model can read. Throws `ToolError` when it is binary. */
export async function pageText(page: Download, signal: AbortSignal): Promise<string> {
  const type = page.contentType.replace(/;.*/, '').trim().toLowerCase();
  const start = page.body.toString('latin1', 0, 4096);
  const isHtml = type === '' ? /<(!doctype html|html|body)\b/i.test(start) : /\bx?html\b/.test(type);
  const decoded = (): string => {
    const text = /^(image\/(?!svg)|audio\/|video\/|font\/)/.test(type)
      ? undefined
      : decode(page, start, isHtml);
    if (text === undefined) throw new ToolError(`The URL gives binary content (${quote(type)}), not text.`);
    return text;
  };
  if (!isHtml) return decoded();

  const { text, cut } = await inTurn(() => {
    signal.throwIfAborted();
    return runOnThread(
      HTML_TO_TEXT,
      { maxChars: MAX_CHARS },
      { html: decoded(), url: page.url.href },
      signal,
    );
  });
  return cut ? `${head(text, MAX_CHARS)}\n[cut: the page has more text]` : text.trim();
}

/** Finds the encoding as a browser does: from a byte order mark, the header, the page itself, or else a guess. */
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
