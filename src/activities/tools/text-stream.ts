import { decodeBytes, decodeUtf16, detectEncoding, type Encoding, SAMPLE_BYTES } from './encoding.js';
import { ToolError } from './tool-error.js';

export class BinaryFile extends ToolError {
  constructor() {
    super('This is a binary file, not text, so it cannot be read or edited.');
  }
}

/** A file's text in pieces, without a byte order mark and with LF for CRLF. Throws `BinaryFile`. */
export async function* textOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let encoding: Encoding | undefined;
  let bytes: Buffer = Buffer.alloc(0);
  let held = '';

  function take(last: boolean): string {
    const first = encoding === undefined;
    encoding ??= detectEncoding(bytes);
    if (encoding === 'binary') throw new BinaryFile();
    const end = encoding !== 'bytes' ? bytes.length & ~1 : last ? bytes.length : wholeCharacters(bytes);
    const ready = bytes.subarray(0, end);
    bytes = bytes.subarray(end);
    const text = held + (encoding === 'bytes' ? decodeBytes(ready) : decodeUtf16(ready, encoding));
    held = !last && /[\r\uD800-\uDBFF]/.test(text.slice(-1)) ? text.slice(-1) : '';
    const start = first && text.startsWith('\uFEFF') ? 1 : 0;
    return text.slice(start, text.length - held.length).replaceAll('\r\n', '\n');
  }

  for await (const chunk of chunks) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length >= SAMPLE_BYTES) yield take(false);
  }
  yield take(true);
}

/** How many bytes come before a last UTF-8 character that the next chunk may complete. */
function wholeCharacters(bytes: Buffer): number {
  const tail = bytes.subarray(-3);
  const lead = tail.findLastIndex((byte) => byte >= 0xc0);
  return lead === -1 ? bytes.length : bytes.length - tail.length + lead;
}
