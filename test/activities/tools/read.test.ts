import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { textOf } from '../../../src/activities/tools/text-stream.js';
import { latin1, utf16be, utf16le, workspaceWith } from './workspace-calls.js';

const TEXT = 'the café is open\r\nuntil “late” on Fridays\r\n';

it.each([
  ['UTF-8', TEXT],
  ['UTF-8 with a BOM', `\uFEFF${TEXT}`],
  ['UTF-16LE', utf16le(`\uFEFF${TEXT}`)],
  ['UTF-16BE', utf16be(`\uFEFF${TEXT}`)],
  ['UTF-16LE with no BOM', utf16le(TEXT)],
  ['UTF-16BE with no BOM', utf16be(TEXT)],
  ['Windows-1252', latin1('the café is open\nuntil \x93late\x94 on Fridays')],
  ['two encodings', latin1('the caf\xC3\xA9 is open\nuntil \x93late\x94 on Fridays')],
])('reads a file in %s as a clean one', async (_, a) => {
  const { call } = await workspaceWith({ a });
  expect(await call('Read', { file_path: 'a' })).toBe('1\tthe café is open\n2\tuntil “late” on Fridays');
});

it.each([
  [{ file_path: 'docs/a.md', offset: '2', limit: null }, '2\t\n3\tthree'],
  [{ file_path: 'docs/a.md', offset: 0, limit: 3 }, '1\tone\n2\t\n3\tthree'],
  [{ file_path: 'docs/a.md', limit: 1 }, '1\tone\n[cut: the file has 11 bytes in all. Go on with offset=2.]'],
  [{ file_path: 'docs/a.md', offset: 4 }, 'error: The file has only 3 lines. Lower the offset.'],
  [{ file_path: 'docs/a.md', limit: 'all' }, expect.stringMatching(/^error: Invalid arguments. limit: /)],
  [{ file_path: 'empty' }, '[The file is empty.]'],
  [{ file_path: 'docs' }, 'error: "docs" is a folder. List its files with Glob.'],
  [{ file_path: '/home/A.txt' }, expect.stringMatching(/^error: .* Did you mean "docs\/a.md"\?$/)],
  [{ file_path: 'zip' }, expect.stringMatching(/^error: This is a binary file/)],
])('answers %j', async (args, expected) => {
  const zip = latin1('PK\x03\x04\0\0\0\x01\x08');
  const { call } = await workspaceWith({ 'docs/a.md': 'one\n\nthree\n', empty: '', zip });
  expect(await call('Read', args)).toEqual(expected);
});

it('gives the whole file to a model that follows the footers, however long its lines', async () => {
  const lines = ['short', 'é😀x'.repeat(30_000), ...Array.from({ length: 3000 }, (_, n) => `line ${n}`)];
  const { call } = await workspaceWith({ a: lines.join('\r\n') }, { resultBytes: 20_000 });
  const seen: string[] = [];
  for (let next: RegExpExecArray | string[] | null = []; next;) {
    const text = await call('Read', { file_path: 'a', offset: next[1] ?? null, column: next[2] ?? null });
    for (const [, number, part] of text.matchAll(/^(\d+)\t(.*)$/gm)) {
      seen[Number(number) - 1] = (seen[Number(number) - 1] ?? '') + part;
    }
    next = /offset=(\d+)(?:, column=(\d+))?\.]$/.exec(text);
  }
  expect(seen).toEqual(lines);
});

it('reads no more of a large file than its range needs', async () => {
  const { call, store } = await workspaceWith({ a: 'a line\n'.repeat(1_000_000) });
  const open = vi.spyOn(store, 'open');
  expect(await call('Read', { file_path: 'a', offset: 100, limit: 1 })).toMatch(/^100\ta line\n\[cut/);
  const stream = await open.mock.results.at(-1)?.value;
  expect(stream.bytesRead).toBeLessThan(500_000);
  expect(stream.destroyed).toBe(true);
});

it('decodes alike wherever the chunks of a file end', async () => {
  const characters = fc.array(fc.constantFrom('a', 'é', '語', '😀', '\r\n', '\n', '\r'), { minLength: 1 });
  const encoders = fc.constantFrom((text: string): Buffer => Buffer.from(text), utf16le, utf16be);
  const property = fc.asyncProperty(characters, encoders, fc.nat(40), async (parts, encode, shift) => {
    const text = parts.join('').repeat(Math.ceil(9000 / parts.length));
    const bytes = encode(`\uFEFF${text}`);
    const chunks = Readable.from(
      [0, 1].map((n) => bytes.subarray(n * (8192 + shift), n ? undefined : 8192 + shift)),
    );
    const pieces = await Readable.from(textOf(chunks)).toArray();
    expect(pieces.join('')).toBe(text.replaceAll('\r\n', '\n'));
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
