import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { MIB } from '../../core/limits/limits.js';
import { quote, REDACTED } from '../../core/text/text.js';
import { flag, readArguments, text } from './arguments.js';
import { decodeBytes, decodeUtf16, detectEncoding, encodeWindows1252 } from './encoding.js';
import { explainLookAlike } from './look-alike.js';
import { checkMarkers, hiddenSecretError } from './secret-guard.js';
import { BinaryFile } from './text-stream.js';
import { type Job, runOnThread } from './thread.js';
import { ToolError } from './tool-error.js';
import { workspaceSpec, type WorkspaceTool } from './tool-shape.js';

/** An edit holds the file in memory several times over. */
const EDIT_BYTES = 16 * MIB;

const schema = z.object({ file_path: text, old_string: text, new_string: text, replace_all: flag });

export const edit: WorkspaceTool = {
  spec: workspaceSpec({
    name: 'Edit',
    capability: 'local-write',
    description:
      'Replaces exact text in a file of your workspace. Leave out the line numbers that Read adds.',
    properties: {
      file_path: { type: 'string' },
      old_string: { type: 'string', description: 'Must occur exactly once, unless replace_all is set.' },
      new_string: { type: 'string' },
      replace_all: { type: 'boolean' },
    },
    required: ['file_path', 'old_string', 'new_string'],
  }),

  async run(args, context) {
    const { workspace, signal, hideSecrets } = context;
    const { file_path, old_string, new_string, replace_all = false } = readArguments(schema, args);
    if (old_string === '') {
      throw new ToolError('old_string is empty. To create or replace a file, use Write.');
    }
    if (old_string === new_string) throw new ToolError('old_string and new_string are the same.');
    const file = workspace.file(file_path);
    if (file.size_bytes > EDIT_BYTES) {
      throw new ToolError(`Edit takes files of up to ${EDIT_BYTES} bytes. Write your changes to a new file.`);
    }

    if (new_string.includes(REDACTED) && hideSecrets(old_string) !== old_string) {
      throw hiddenSecretError(file);
    }

    const { content, spell, encode, decode } = editable(await workspace.bytes(file));
    const [before, after] = [spell(old_string), spell(new_string)];
    const input = { content, before, after, all: replace_all, longest: 2 * EDIT_BYTES };
    const { found, edited } = await runOnThread(REPLACE, null, input, signal);
    if (found === 0) {
      await checkMarkers(file, old_string, context);
      const advice =
        (await explainLookAlike(decode(), old_string, signal)) ??
        'Read the file, and copy the text with its exact spaces and tabs.';
      throw new ToolError(`old_string was not found in ${quote(file.path)}. ${advice}`);
    }
    if (found > 1 && !replace_all) {
      throw new ToolError(
        `old_string occurs ${found} times in ${quote(file.path)}. Add the text around it to make it unique, or set replace_all.`,
      );
    }
    await workspace.write(file.path, encode(edited));
    return `Replaced ${found} occurrence${found === 1 ? '' : 's'} in ${quote(file.path)}.`;
  },
};

/** A file as a string that encodes back to the same bytes, however damaged they are. */
interface Editable {
  content: string;
  /** Converts a model's text to the representation that `content` uses. */
  spell: (text: string) => string;
  encode: (content: string) => Buffer;
  /** The file as a model reads it. */
  decode: () => string;
}

function editable(bytes: Buffer): Editable {
  const encoding = detectEncoding(bytes);
  if (encoding === 'binary' || (encoding !== 'bytes' && bytes.length % 2 === 1)) throw new BinaryFile();
  if (encoding !== 'bytes') {
    return {
      content: decodeUtf16(bytes, encoding),
      decode: () => decodeUtf16(bytes, encoding),
      // The round trip through UTF-8 turns a lone surrogate into U+FFFD, so it cannot match half of a character.
      spell: (text) => Buffer.from(text).toString(),
      encode: (content) => {
        const littleEndian = Buffer.from(content, 'utf16le');
        return encoding === 'utf-16be' ? littleEndian.swap16() : littleEndian;
      },
    };
  }

  const content = bytes.toString('latin1');
  const inUtf8 = isUtf8(bytes) || hasUtf8Line(content);
  return {
    content,
    decode: () => decodeBytes(bytes),
    spell(text) {
      const spelt = inUtf8 ? Buffer.from(text) : encodeWindows1252(text);
      if (spelt) return spelt.toString('latin1');
      throw new ToolError(
        'The file is in Windows-1252 (Latin-1), which lacks a character of your text. Do without it, or Write the whole file anew.',
      );
    },
    encode: (edited) => Buffer.from(edited, 'latin1'),
  };
}

/** Tells UTF-8 with a stray byte from Latin-1, by its first few lines that are not plain ASCII. */
function hasUtf8Line(latin1: string): boolean {
  const runs = latin1.matchAll(/[\x80-\xFF][^\n]*/g);
  let tried = 0;
  for (const [run] of runs) {
    if (isUtf8(Buffer.from(run, 'latin1'))) return true;
    if (++tried === 100) break;
  }
  return false;
}

interface Replacement {
  content: string;
  before: string;
  after: string;
  all: boolean;
  longest: number;
}

/**
 * Matches whatever the line endings, and gives new lines the ending of the line that they join.
 * It runs on a thread, because even a plain search takes quadratic time on crafted text.
 */
const REPLACE: Job<undefined, null, Replacement, { found: number; edited: string }> = {
  seconds: 10,
  tooSlow: 'Searching for old_string took too long. Give a shorter, more distinctive one.',
  prepare:
    () =>
    ({ content, before, after, all, longest }) => {
      const plain = content.replaceAll('\r\n', '\n');
      const sought = before.replaceAll('\r\n', '\n');
      const withLf = after.replaceAll('\r\n', '\n');
      const withCrlf = withLf.replaceAll('\n', '\r\n');
      const lastNewline = content.lastIndexOf('\n');
      let [found, edited, copied, position, plainPosition, newline] = [0, '', 0, 0, 0, -1];

      for (let at = plain.indexOf(sought); at !== -1; at = plain.indexOf(sought, at + sought.length)) {
        if (++found > 1 && !all) continue;
        for (; plainPosition < at; plainPosition++) position += content.startsWith('\r\n', position) ? 2 : 1;
        if (newline < position) {
          newline = position > lastNewline ? lastNewline : content.indexOf('\n', position);
        }
        edited += content.slice(copied, position) + (content[newline - 1] === '\r' ? withCrlf : withLf);
        if (edited.length > longest) throw new Error('The edited file would be too large.');
        for (; plainPosition < at + sought.length; plainPosition++) {
          position += content.startsWith('\r\n', position) ? 2 : 1;
        }
        copied = position;
      }
      return { found, edited: edited + content.slice(copied) };
    },
};
