import { posix } from 'node:path';
import { z } from 'zod';
import { count, flag, pattern, readArguments, text } from './arguments.js';
import { matching } from './glob.js';
import { type Layout, outputOf } from './grep-output.js';
import type { File } from './open-workspace.js';
import { Page } from './page.js';
import { checkSearch, searchFile } from './search-file.js';
import { BinaryFile, textOf } from './text-stream.js';
import { ToolError } from './tool-error.js';
import { workspaceSpec, type WorkspaceTool } from './tool-shape.js';

const MODES = ['files_with_matches', 'content', 'count'] as const;
const SEARCH_SECONDS = 60;
const MAX_CONTEXT = 1000;

/** A `type` that is not here is taken for an extension. */
const EXTENSIONS = new Map(
  Object.entries({
    'js javascript': 'js jsx mjs cjs',
    'ts typescript': 'ts tsx mts cts',
    'py python': 'py pyi',
    'md markdown': 'md mdx markdown',
    'yaml yml': 'yaml yml',
    rust: 'rs',
    ruby: 'rb',
    csharp: 'cs',
    kotlin: 'kt kts',
    c: 'c h',
    cpp: 'cpp cc cxx hpp hh h',
    sh: 'sh bash zsh',
    html: 'html htm',
  }).flatMap(([types, extensions]) => types.split(' ').map((type) => [type, extensions.split(' ')])),
);

const schema = z.object({
  pattern,
  path: text.default(''),
  glob: text.pipe(z.string().max(10_000)).default(''),
  type: text.default(''),
  output_mode: z.enum(MODES).default('files_with_matches'),
  '-i': flag,
  '-n': flag,
  '-A': count,
  '-B': count,
  '-C': count,
  context: count,
  multiline: flag,
  head_limit: count,
  offset: count,
});
type Arguments = z.infer<typeof schema>;

export const grep: WorkspaceTool = {
  spec: workspaceSpec({
    name: 'Grep',
    capability: 'local-read',
    description: 'Searches the text files of your workspace for a regular expression (RE2: no lookaround).',
    properties: {
      pattern: { type: 'string' },
      path: { type: 'string', description: 'A file or folder; the workspace by default.' },
      glob: { type: 'string', description: 'Only files like this, such as "*.md".' },
      output_mode: { type: 'string', enum: [...MODES], description: 'The first is the default.' },
      '-i': { type: 'boolean', description: 'Ignore case.' },
      '-n': { type: 'boolean', description: 'Line numbers; on by default.' },
      '-A': { type: 'integer', description: 'Lines after each match.' },
      '-B': { type: 'integer', description: 'Lines before.' },
      '-C': { type: 'integer', description: 'Lines on both sides.' },
      multiline: { type: 'boolean', description: 'Let a match span lines.' },
      head_limit: { type: 'integer', description: 'Most result lines.' },
      offset: { type: 'integer', description: 'Result lines to skip.' },
    },
    required: ['pattern'],
  }),

  async run(given, { workspace, resultBytes, signal }) {
    const args = readArguments(schema, given);
    const search = { pattern: args.pattern, ignoreCase: !!args['-i'], multiline: !!args.multiline };
    await checkSearch(search, signal);
    const files = await narrowed(workspace.filesBelow(args.path), args, signal);
    const page = new Page(resultBytes, args.head_limit === 0 ? Infinity : args.head_limit, args.offset);
    const deadline = Date.now() + SEARCH_SECONDS * 1000;
    let binaries = 0;

    async function* inTime(file: File): AsyncGenerator<Buffer> {
      for await (const chunk of workspace.chunks(file)) {
        if (Date.now() > deadline) {
          throw new ToolError(`The search took over ${SEARCH_SECONDS} s. Narrow it with path or glob.`);
        }
        yield chunk;
      }
    }

    for await (const file of workspace.fetchingAhead(files)) {
      try {
        const blocks = searchFile(textOf(inTime(file)), search, signal);
        for await (const line of outputOf(file.path, blocks, layoutOf(args))) {
          if (!page.add(line)) break;
        }
      } catch (error) {
        if (!(error instanceof BinaryFile)) throw error;
        binaries += 1;
      }
      if (page.full) break;
    }
    const skipped = binaries > 0 ? `; binary files skipped: ${binaries}` : '';
    return page.render(`No matches found (files searched: ${files.length - binaries}${skipped}).`);
  },
};

function layoutOf(args: Arguments): Layout {
  const context = (side: number | undefined) =>
    Math.min(side ?? args['-C'] ?? args.context ?? 0, MAX_CONTEXT);
  return {
    mode: args.output_mode,
    numbers: args['-n'] ?? true,
    before: context(args['-B']),
    after: context(args['-A']),
  };
}

async function narrowed(
  files: (File & { name: string })[],
  { glob, type }: Arguments,
  signal: AbortSignal,
): Promise<File[]> {
  const extensions = EXTENSIONS.get(type) ?? [type];
  const ofType = files.filter(({ path }) => type === '' || extensions.includes(posix.extname(path).slice(1)));
  if (glob === '') return ofType;
  // As in ripgrep, a glob with no slash is about a file's own name, in whichever folder.
  return matching(ofType, glob.includes('/') ? glob : glob.replace(/^(!(?!\())?/, '$&**/'), signal);
}
