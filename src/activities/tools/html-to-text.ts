import type * as Htmlparser from 'htmlparser2';
import type { Job } from './thread.js';

interface Setup {
  /** The conversion stops when it has this many characters. */
  maxChars: number;
}

/**
 * Turns HTML into text in one pass over its tokens. It builds no tree, because that takes a hundred times
 * the page's size in memory, and it stops as soon as it has enough text.
 */
export const HTML_TO_TEXT: Job<
  typeof Htmlparser,
  Setup,
  { html: string; url: string },
  { text: string; cut: boolean }
> = {
  library: 'htmlparser2',
  seconds: 10,
  tooSlow: 'The page took too long to turn into text.',
  heapMb: 96,
  prepare: ({ maxChars }, { Tokenizer }) => {
    const LONGEST_NAME = 16;
    const LONGEST_LINK = 2048;
    const PIECE_CHARS = 16_384;
    const HIDDEN = /^(script|style|template|svg|iframe|select)$/;
    const PARAGRAPH = /^(p|pre|h[1-6])$/;
    const BLOCK =
      /^(address|article|aside|blockquote|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form|header|hr|li|main|nav|[ou]l|section|summary|table|title|tr)$/;

    /** Collects text. Spaces, line breaks and a line's marker are written only once some text follows them. */
    function createWriter() {
      const parts: string[] = [];
      let [length, breaks, space, marker] = [0, 0, false, ''];
      const write = (text: string): void => {
        if (text === '' || length > maxChars) return;
        const gap = '\n'.repeat(breaks) || (space ? ' ' : '');
        const part = (length > 0 ? gap : '') + marker + text;
        parts.push(part);
        [length, breaks, space, marker] = [length + part.length, 0, false, ''];
      };
      return {
        write,
        isFull: () => length > maxChars,
        text: () => parts.join(''),
        breakLines: (count: number) => void (breaks = Math.max(breaks, count)),
        addBreak: () => void (breaks = Math.min(breaks + 1, 2)),
        markLine: (text: string) => void (marker = text),
        writeWords(text: string) {
          for (const [index, word] of text.split(/[ \t\r\n\f]+/).entries()) {
            space ||= index > 0;
            write(word);
          }
        },
      };
    }

    /** Lays out a page's tags and text. Real pages leave tags open, so nothing waits for an end tag. */
    function createLayout(out: ReturnType<typeof createWriter>, url: string) {
      /** For each open list, the number of its last item, or -1 if it has bullets. */
      const lists: number[] = [];
      let hidden: { name: string; depth: number; blocks: number } | undefined;
      let [link, preDepth] = ['', 0];

      function endLink(): void {
        const isUseful = /^(https?:|mailto:|(?!#|[a-z][a-z\d+.-]*:).)/i.test(link) && URL.canParse(link, url);
        const target = isUseful ? new URL(link, url).href : '';
        if (/^(https?|mailto):/.test(target)) out.writeWords(` [${target}]`);
        link = '';
      }

      function startItem(): void {
        const last = lists.at(-1) ?? -1;
        if (last >= 0) lists[lists.length - 1] = last + 1;
        out.markLine('  '.repeat(lists.slice(1, 5).length) + (last < 0 ? '* ' : `${last + 1}. `));
      }

      /** Follows a tag inside a hidden element, and says whether it is hidden too. */
      function isHidden(name: string, step: 1 | -1): boolean {
        if (!hidden) return false;
        if (name === hidden.name) hidden.depth += step;
        else if (name !== 'hr' && BLOCK.test(name)) hidden.blocks += step;
        // An element that was never closed ends with the block around it.
        const isOutside = hidden.blocks < 0;
        if (hidden.depth === 0 || isOutside) hidden = undefined;
        return !isOutside;
      }

      function separate(name: string): void {
        if (PARAGRAPH.test(name)) out.breakLines(2);
        else if (BLOCK.test(name)) out.breakLines(1);
      }

      return {
        end: endLink,
        open(name: string, href: string): void {
          if (isHidden(name, 1)) return;
          separate(name);
          if (HIDDEN.test(name)) hidden = { name, depth: 1, blocks: 0 };
          else if (/^h[1-6]$/.test(name)) out.markLine(`${'#'.repeat(Number(name[1]))} `);
          else if (name === 'ul' || name === 'ol') lists.push(name === 'ol' ? 0 : -1);
          else if (name === 'li') startItem();
          else if (name === 'td' || name === 'th') out.writeWords(' | ');
          else if (name === 'br') out.addBreak();
          else if (name === 'pre') preDepth++;
          else if (name === 'a') {
            endLink();
            link = href.trim();
          }
        },
        close(name: string): void {
          if (isHidden(name, -1)) return;
          if (name === 'a') endLink();
          else if (name === 'ul' || name === 'ol') lists.pop();
          else if (name === 'pre' && preDepth > 0) preDepth--;
          if (/^(li|[ou]l|h[1-6])$/.test(name)) out.markLine('');
          separate(name);
        },
        text(text: string): void {
          if (hidden) return;
          if (preDepth > 0) out.write(text.replaceAll('\r', ''));
          else out.writeWords(text);
        },
      };
    }

    return ({ html, url }) => {
      const out = createWriter();
      const layout = createLayout(out, url);
      const nameAt = (start: number, end: number): string =>
        html.slice(start, Math.min(end, start + LONGEST_NAME)).toLowerCase();
      let [tag, href, inHref] = ['', '', false];
      const addToHref = (text: string): void => {
        if (inHref && href.length <= LONGEST_LINK) href += text;
      };
      const openTag = (): void => layout.open(tag, href.length > LONGEST_LINK ? '' : href);
      const ignore = (): void => undefined;
      const tokenizer = new Tokenizer(
        {},
        {
          onopentagname: (start, end) => void ([tag, href] = [nameAt(start, end), '']),
          onattribname: (start, end) => void (inHref = href === '' && nameAt(start, end) === 'href'),
          onattribdata: (start, end) => addToHref(html.slice(start, end)),
          onattribentity: (codePoint) => addToHref(String.fromCodePoint(codePoint)),
          onopentagend: openTag,
          onselfclosingtag() {
            openTag();
            // Browsers ignore this slash, so <a href="x"/> stays open.
            if (tag !== 'a') layout.close(tag);
          },
          onclosetag: (start, end) => layout.close(nameAt(start, end)),
          ontext(start, end) {
            for (let from = start; from < end && !out.isFull(); from += PIECE_CHARS) {
              layout.text(html.slice(from, Math.min(from + PIECE_CHARS, end)));
            }
          },
          ontextentity: (codePoint) => layout.text(String.fromCodePoint(codePoint)),
          onend: layout.end,
          onattribend: ignore,
          oncdata: ignore,
          oncomment: ignore,
          ondeclaration: ignore,
          onprocessinginstruction: ignore,
        },
      );
      for (let from = 0; from < html.length && !out.isFull(); from += PIECE_CHARS) {
        tokenizer.write(html.slice(from, from + PIECE_CHARS));
      }
      tokenizer.end();
      return { text: out.text(), cut: out.isFull() };
    };
  },
};
