import { DelegateError } from '../core/errors.js';
import { KIB } from '../core/limits/limits.js';
import { note } from './output/terminal.js';

/** The argument itself, or standard input if it is `-`. Input past `maxBytes` is refused without being read. */
export async function textOrStdin(argument: string, maxBytes: number): Promise<string> {
  if (argument !== '-') return argument;
  if (process.stdin.isTTY) note('Reading standard input. End it with Ctrl-D.');

  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) {
      throw new DelegateError(
        'invalid_argument',
        `Standard input is over the limit of ${maxBytes / KIB} KiB. Shorten it, or share it as a file with \`run --share\`.`,
      );
    }
  }
  const bytes = Buffer.concat(chunks);
  // Windows PowerShell saves text as UTF-16. The decoder drops the byte-order mark of either encoding.
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
}
