import { type Job, runOnThread } from './thread.js';

const NAMES: Record<string, string> = {
  ' ': 'a plain space',
  "'": 'a straight quote',
  '"': 'a straight double quote',
  '-': 'a hyphen-minus',
  '\u00A0': 'a no-break space',
  '\u00AD': 'a soft hyphen',
  '\u200B': 'a zero-width space',
  '\u2011': 'a no-break hyphen',
  '\u2013': 'an en dash',
  '\u2014': 'an em dash',
  '\u2018': 'a left curly quote',
  '\u2019': 'a right curly quote',
  '\u201C': 'a left curly double quote',
  '\u201D': 'a right curly double quote',
  '\u2026': 'an ellipsis',
  '\u202F': 'a narrow no-break space',
  '\u2212': 'a minus sign',
};

const KINDS: [RegExp, string][] = [
  [/\p{Zs}/u, 'a special space'],
  [/\p{Default_Ignorable_Code_Point}/u, 'an invisible character'],
  [/\p{M}/u, 'a combining accent'],
  [/\p{Script=Cyrillic}/u, 'a Cyrillic letter'],
  [/\p{Script=Greek}/u, 'a Greek letter'],
];

/** A sentence that names the first difference, if `content` has a text that only looks like `sought`. */
export async function explainLookAlike(
  content: string,
  sought: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const found = await runOnThread(COMPARE, null, { content, sought }, signal);
  if (!found) return undefined;
  return `It differs by a look-alike character: line ${found.line} has ${nameOf(found.inFile)} where old_string has ${nameOf(found.inSought)}. Use the file's character, or match the text beside it.`;
}

function nameOf(character: string): string {
  const point = character.codePointAt(0);
  if (point === undefined) return 'nothing';
  const name =
    NAMES[character] ?? KINDS.find(([kind]) => kind.test(character))?.[1] ?? JSON.stringify(character);
  return `${name} (U+${point.toString(16).toUpperCase().padStart(4, '0')})`;
}

interface Difference {
  line: number;
  inFile: string;
  inSought: string;
}

const COMPARE: Job<undefined, null, { content: string; sought: string }, Difference | undefined> = {
  seconds: 10,
  tooSlow: 'old_string was not found. Give a shorter, more distinctive one.',
  prepare: () => {
    const twins = 'аеорсухіАВЕКМНОРСТХοΑΒΕΗΙΚΜΝΟΡΤΧ';
    const latin = 'aeopcyxiABEKMHOPCTXoABEHIKMNOPTX';
    const plain = (character: string): string =>
      latin[twins.indexOf(character)] ??
      character
        .replace(/[\u2018-\u201B\u2032\u02BC\u00B4]/, "'")
        .replace(/[\u201C-\u201F\u2033]/, '"')
        .replace(/[\p{Pd}\u2212]/u, '-')
        .replace(/\p{Default_Ignorable_Code_Point}/u, '')
        .normalize('NFKD');
    const known = new Map<string, string>();
    const fold = (text: string): string =>
      text.replace(/\P{ASCII}/gu, (character) => {
        if (!known.has(character)) known.set(character, plain(character));
        return known.get(character) ?? character;
      });
    const characterAt = (text: string, at: number): string => {
      const [character = ''] = text.slice(at, at + 2);
      return character;
    };

    return (input) => {
      const [content = '', sought = ''] = [input.content, input.sought].map((text) =>
        text.replaceAll('\r\n', '\n'),
      );
      const foldedSought = fold(sought);
      const foldedAt = foldedSought === '' ? -1 : fold(content).indexOf(foldedSought);
      if (foldedAt === -1) return undefined;

      let start = 0;
      for (let folded = 0; start < content.length;) {
        const character = characterAt(content, start);
        folded += character < '\x80' ? 1 : fold(character).length;
        if (folded > foldedAt) break;
        start += character.length;
      }
      for (let at = 0; at < sought.length; at += characterAt(sought, at).length) {
        const [inFile, inSought] = [characterAt(content, start + at), characterAt(sought, at)];
        if (inFile === inSought) continue;
        const line = content.slice(0, start + at).split('\n').length;
        if (fold(inFile) === '') return { line, inFile, inSought: '' };
        if (fold(inSought) === '') return { line, inFile: '', inSought };
        return { line, inFile, inSought };
      }
      return undefined;
    };
  },
};
