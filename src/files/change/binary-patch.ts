import { pipeline } from 'node:stream/promises';
import { createDeflate } from 'node:zlib';

const DIGITS = Buffer.from(
  '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~',
);
/** A line starts with the letter that stands for its number of bytes, from 1 to 52. */
const LENGTHS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const LINE_BYTES = LENGTHS.length;

/** Writes git's binary patch, which holds a file's whole new content, deflated and in base 85. */
export async function writeBinaryPatch(
  content: AsyncIterable<Buffer> | Buffer[],
  size: number,
  write: (text: string) => void,
): Promise<void> {
  write(`GIT binary patch\nliteral ${size}\n`);
  await pipeline(content, createDeflate(), async (deflated: AsyncIterable<Buffer>) => {
    let rest = Buffer.alloc(0);
    for await (const chunk of deflated) {
      const bytes = Buffer.concat([rest, chunk]);
      const whole = bytes.length - (bytes.length % LINE_BYTES);
      write(toLines(bytes.subarray(0, whole)));
      rest = bytes.subarray(whole);
    }
    write(`${toLines(rest)}\n`);
  });
}

function toLines(bytes: Buffer): string {
  const lines: string[] = [];
  for (let start = 0; start < bytes.length; start += LINE_BYTES) {
    const line = bytes.subarray(start, start + LINE_BYTES);
    lines.push(`${LENGTHS.charAt(line.length - 1)}${base85(line)}\n`);
  }
  return lines.join('');
}

/** Five digits for every four bytes. The last group is padded with zeros. */
function base85(bytes: Buffer): string {
  const groups = Math.ceil(bytes.length / 4);
  const padded = Buffer.concat([bytes], groups * 4);
  const text = Buffer.allocUnsafe(groups * 5);
  for (let group = 0; group < groups; group++) {
    let value = padded.readUInt32BE(group * 4);
    for (let place = 4; place >= 0; place--) {
      text[group * 5 + place] = DIGITS.readUInt8(value % 85);
      value = Math.floor(value / 85);
    }
  }
  return text.toString('latin1');
}
