import type picomatch from 'picomatch';
import { z } from 'zod';
import { spelling } from '../../files/paths.js';
import { count, pattern, readArguments, text } from './arguments.js';
import { withoutMountPoint } from './open-workspace.js';
import { Page } from './page.js';
import { type Job, runOnThread } from './thread.js';
import { workspaceSpec, type WorkspaceTool } from './tool-shape.js';

const schema = z.object({ pattern, path: text.default(''), offset: count });

export const glob: WorkspaceTool = {
  spec: workspaceSpec({
    name: 'Glob',
    capability: 'local-read',
    description: 'Lists the files of your workspace that match a glob, sorted by path.',
    properties: {
      pattern: { type: 'string', description: 'Such as "**/*.md" or "src/*.{ts,js}".' },
      path: { type: 'string', description: 'The folder to look in; the workspace by default.' },
      offset: { type: 'integer', description: 'Results to skip.' },
    },
    required: ['pattern'],
  }),

  async run(args, { workspace, resultBytes, signal }) {
    const { pattern, path, offset } = readArguments(schema, args);
    const files = workspace.filesBelow(path);
    if (files.length === 0) return 'No files found: the workspace is empty.';
    const page = new Page(resultBytes, Infinity, offset);
    for (const file of await matching(files, pattern, signal)) page.add(file.path);
    return page.render(`No files found, of ${files.length} here. Start with "**/" to look in every folder.`);
  },
};

/** The files that a glob matches, by their name below the folder searched or by their whole path. */
export async function matching<File extends { name: string; path: string }>(
  files: File[],
  glob: string,
  signal: AbortSignal,
): Promise<File[]> {
  const negated = /^!(?!\()/.test(glob);
  const positive = withoutMountPoint(spelling(glob.slice(negated ? 1 : 0)))
    .replace(/^\.?\/+/, '')
    .replace(/(^|\/)$/, '$1**');
  const names = files.map(({ name, path }) => [spelling(name), spelling(path)]);
  const matches = await runOnThread(MATCH, positive, names, signal);
  return files.filter((_, index) => matches[index] !== negated);
}

const MATCH: Job<typeof picomatch, string, string[][], boolean[]> = {
  library: 'picomatch',
  seconds: 5,
  tooSlow: 'The glob took too long to match. Use a simpler one, with fewer wildcards.',
  prepare: (glob, compile) => {
    const isMatch = compile(glob, { dot: true, flags: 's' });
    return (files) => files.map((names) => names.some((name) => isMatch(name)));
  },
};
