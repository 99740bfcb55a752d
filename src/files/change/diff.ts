import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { setImmediate as nextTick } from 'node:timers/promises';
import { DelegateError } from '../../core/errors.js';
import { KIB, MIB } from '../../core/limits/limits.js';
import { readBlob, streamBlob } from '../../store/blobs.js';
import type { Store } from '../../store/store.js';
import type { ManifestEntry } from '../manifest.js';
import { mapEach } from '../map-each.js';
import { writeBinaryPatch } from './binary-patch.js';
import type { FileChange } from './change.js';
import { isInGitFolder } from './git-folder.js';
import { toHunks } from './hunks.js';

/** A file past either limit is treated as binary, which is streamed and needs no comparison. */
const TEXT_BYTES = 16 * MIB;
const TEXT_LINES = 500_000;
/** Half of the longest string that Node can hold. */
const DIFF_CHARS = 256 * MIB;
/** The time to look for common lines in one file: at first, and once the diff has taken `HURRY_AFTER_MS`. */
const COMPARE_MS = { usual: 1000, hurried: 10 };
const HURRY_AFTER_MS = 10_000;
/** Small files are fetched in groups, because one at a time a store such as S3 would take minutes. */
const AHEAD = { files: 64, bytes: 256 * KIB };

/** One side of a file's change. */
interface Side {
  /** Git's name for the content. */
  objectId: string;
  /** `undefined` for a binary file. */
  text: string | undefined;
}

const NO_FILE: Side = { objectId: '0'.repeat(40), text: '' };

/** A change in the format of `git diff --binary`. Paths in a `.git` are left out. */
export async function toDiff(store: Store, change: FileChange[]): Promise<string> {
  const parts: string[] = [];
  let chars = 0;
  function write(text: string): void {
    chars += text.length;
    if (chars > DIFF_CHARS) {
      const message = `The diff is over the limit of ${DIFF_CHARS} characters. Use apply or collect.`;
      throw new DelegateError('invalid_argument', message);
    }
    parts.push(text);
  }

  const hurryAt = Date.now() + HURRY_AFTER_MS;
  const files = change.filter(({ path }) => !isInGitFolder(path));
  for (let from = 0; from < files.length; from += AHEAD.files) {
    const group = files.slice(from, from + AHEAD.files);
    const fetched = await mapEach(group, async (file) =>
      isSmall(file) ? readSides(store, file) : undefined,
    );
    for (const [index, file] of group.entries()) {
      const sides = fetched[index] ?? (await readSides(store, file));
      const compareMs = Date.now() < hurryAt ? COMPARE_MS.usual : COMPARE_MS.hurried;
      await writeFileDiff(store, file, sides, compareMs, write);
      // Comparing is synchronous, so yield between files to keep the host's event loop responsive.
      await nextTick();
    }
  }
  return parts.join('');
}

function isSmall({ before, after }: FileChange): boolean {
  return (before?.size_bytes ?? 0) + (after?.size_bytes ?? 0) <= AHEAD.bytes;
}

async function writeFileDiff(
  store: Store,
  file: FileChange,
  [from, to]: [Side, Side],
  compareMs: number,
  write: (text: string) => void,
): Promise<void> {
  const { path, before, after } = file;
  const [oldName, newName] = [gitQuoted(`a/${path}`), gitQuoted(`b/${path}`)];
  write(`diff --git ${oldName} ${newName}\n${modeLines(file)}`);
  if (before?.sha256 === after?.sha256) return;

  const keptMode = before && after && before.executable === after.executable ? ` ${modeOf(after)}` : '';
  write(`index ${from.objectId}..${to.objectId}${keptMode}\n`);
  if (from.text === undefined || to.text === undefined) {
    await writeBinaryPatch(after ? streamBlob(store, after.sha256) : [], after?.size_bytes ?? 0, write);
  } else if (from.text !== to.text) {
    write(`--- ${before ? oldName : '/dev/null'}\n+++ ${after ? newName : '/dev/null'}\n`);
    write(toHunks(from.text, to.text, compareMs));
  }
}

function modeLines({ before, after }: FileChange): string {
  if (!before) return `new file mode ${modeOf(after)}\n`;
  if (!after) return `deleted file mode ${modeOf(before)}\n`;
  return before.executable === after.executable
    ? ''
    : `old mode ${modeOf(before)}\nnew mode ${modeOf(after)}\n`;
}

function modeOf(entry: ManifestEntry | undefined): string {
  return entry?.executable ? '100755' : '100644';
}

/** A file whose mode alone has changed is not read. */
async function readSides(store: Store, { before, after }: FileChange): Promise<[Side, Side]> {
  if (before?.sha256 === after?.sha256) return [NO_FILE, NO_FILE];
  return Promise.all([readSide(store, before), readSide(store, after)]);
}

async function readSide(store: Store, entry: ManifestEntry | undefined): Promise<Side> {
  if (!entry) return NO_FILE;
  const { sha256, size_bytes } = entry;
  const bytes = size_bytes <= TEXT_BYTES ? await readBlob(store, sha256) : undefined;
  const hash = createHash('sha1').update(`blob ${size_bytes}\0`);
  for await (const chunk of bytes ? [bytes] : streamBlob(store, sha256)) hash.update(chunk);
  return { objectId: hash.digest('hex'), text: bytes && isText(bytes) ? bytes.toString() : undefined };
}

/** The diff is a string, which could not hold the bytes of another encoding. */
function isText(bytes: Buffer): boolean {
  let lines = 0;
  for (let end = bytes.indexOf(10); end !== -1; end = bytes.indexOf(10, end + 1)) {
    if (++lines > TEXT_LINES) return false;
  }
  return !bytes.includes(0) && isUtf8(bytes);
}

/** Git's C-style quoting. A name with a space is quoted too, so that its end is never in doubt. */
function gitQuoted(name: string): string {
  const escaped = Buffer.from(name)
    .toString('latin1')
    .replace(/["\\]/g, '\\$&')
    .replace(/[^ -~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return escaped === name && !name.includes(' ') ? name : `"${escaped}"`;
}
