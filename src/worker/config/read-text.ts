import { isUtf8 } from 'node:buffer';
import { readFile, stat } from 'node:fs/promises';
import { decodeWindows1252 } from '../../activities/tools/encoding.js';
import { DelegateError, messageOf } from '../../core/errors.js';
import { MIB } from '../../core/limits/limits.js';

const MAX_BYTES = 4 * MIB;

/**
 * A text file with `\n` line ends and no byte-order mark, from UTF-8, UTF-16 or Windows-1252.
 * Throws the DelegateError `invalid_argument`, whose message starts with `name`.
 */
export async function readTextFile(path: string, name = path): Promise<string> {
  try {
    const info = await stat(path);
    if (info.isDirectory()) throw new Error('is a folder, where a file is needed.');
    if (info.size > MAX_BYTES) throw new Error(`is larger than ${MAX_BYTES / MIB} MiB.`);
    const text = decode(await readFile(path));
    if (text.includes('\0')) throw new Error('is not a text file. Save it as UTF-8.');
    return text.replace(/^\uFEFF+/, '').replace(/\r\n?/g, '\n');
  } catch (error) {
    throw new DelegateError('invalid_argument', `${name}: ${describeFileError(error)}`, { cause: error });
  }
}

export function describeFileError(error: unknown): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ENOENT' || code === 'ENOTDIR') return 'does not exist.';
  if (code === 'EACCES' || code === 'EPERM') return 'cannot be read: permission denied.';
  return messageOf(error);
}

function decode(bytes: Buffer): string {
  const order = utf16Order(bytes);
  if (order) {
    if (bytes.length % 2) throw new Error('is UTF-16 with a byte missing. Save it again as UTF-8.');
    return (order === 'big' ? bytes.swap16() : bytes).toString('utf16le');
  }
  if (isUtf8(bytes)) return bytes.toString('utf8');
  if (bytes.toString('hex', 0, 3) === 'efbbbf') {
    throw new Error('is marked as UTF-8 but holds other bytes. Save it again as UTF-8.');
  }
  return decodeWindows1252(bytes);
}

/** Without a mark, UTF-16 shows by the zero byte in its first character: these files all start with ASCII. */
function utf16Order([first, second]: Buffer): 'little' | 'big' | undefined {
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return 'little';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return 'big';
  return undefined;
}
