import { isUtf8 } from 'node:buffer';

/** `bytes` is UTF-8, or Windows-1252 (and so Latin-1) wherever it is not valid as that. */
export type Encoding = 'bytes' | 'utf-16le' | 'utf-16be' | 'binary';

/** How much of a file decides its encoding. */
export const SAMPLE_BYTES = 8192;

/** Windows-1252 from 0x80 to 0x9F. Some Node releases decode it as Latin-1, and none can encode it. */
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ';

export function detectEncoding(bytes: Buffer): Encoding {
  const sample = bytes.subarray(0, SAMPLE_BYTES);
  const start = sample.toString('latin1', 0, 5);
  if (start.startsWith('\xFF\xFE\0\0') || start === '%PDF-') return 'binary';
  if (start.startsWith('\xFF\xFE')) return 'utf-16le';
  if (start.startsWith('\xFE\xFF')) return 'utf-16be';
  if (!sample.includes(0)) return 'bytes';
  // UTF-16 without a byte order mark can be detected only where the text is mostly Latin.
  if (sample.length % 2 === 1) return 'binary';
  if (isLatinText(decodeUtf16(sample, 'utf-16le'))) return 'utf-16le';
  return isLatinText(decodeUtf16(sample, 'utf-16be')) ? 'utf-16be' : 'binary';
}

function isLatinText(text: string): boolean {
  return !text.includes('\0') && text.replace(/[ -~\t\r\n\xA0-\xFF]/g, '').length <= text.length / 10;
}

/** Keeps a byte order mark and unpaired surrogates, so that encoding gives the same bytes back. */
export function decodeUtf16(bytes: Buffer, encoding: 'utf-16le' | 'utf-16be'): string {
  return (encoding === 'utf-16be' ? Buffer.from(bytes).swap16() : bytes).toString('utf16le');
}

export function decodeWindows1252(bytes: Buffer): string {
  return bytes.toString('latin1').replace(/[\x80-\x9F]/g, (c) => WINDOWS_1252.charAt(c.charCodeAt(0) - 0x80));
}

/** `undefined` when the text has a character that the encoding lacks. */
export function encodeWindows1252(text: string): Buffer | undefined {
  const latin1 = text.replace(/[\u0100-\uFFFF]/g, (c) =>
    WINDOWS_1252.includes(c) ? String.fromCharCode(0x80 + WINDOWS_1252.indexOf(c)) : c,
  );
  return /[\u0100-\uFFFF]/.test(latin1) ? undefined : Buffer.from(latin1, 'latin1');
}

/** Decodes each line as UTF-8 if it is valid, and otherwise as Windows-1252. */
export function decodeBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString('latin1').replace(/[^\n]+/g, (latin1) => {
    const line = Buffer.from(latin1, 'latin1');
    return isUtf8(line) ? line.toString() : decodeWindows1252(line);
  });
}
