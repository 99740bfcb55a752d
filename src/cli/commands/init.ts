import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { DelegateError, messageOf } from '../../core/errors.js';
import { shellWord } from '../../core/text/shell-quote.js';
import type { JsonFlag } from '../flags.js';
import { filled, jsonOption } from '../flags.js';
import { print, printJson } from '../output/terminal.js';

const CONFIG = `export default {
  // The model, as provider/model. DELEGATE_MODEL can name it instead.
  //   anthropic/…, openai/… and google/… need only their usual API key in the environment.
  //   local/… is the OpenAI-compatible server at DELEGATE_BASE_URL.
  // defaultModel: 'local/qwen3',

  // Folders of Markdown agent files, and inline definitions.
  agents: ['agents'],

  // The most that \`delegate run --share\` may copy to a worker agent: anything but hidden files, such as .env.
  shareIn: { allow: ['**', '!**/.*', '!**/.*/**'], maxFiles: 200, maxBytes: 20_000_000 },

  // Your own tools. An agent gets one by naming it under \`tools\`.
  tools: {},
};
`;

const AGENT = `---
name: researcher
description: Answers a question from the files and web pages that it is given, and names its sources.
tools: Read, Glob, Grep, Write, Edit, WebFetch
---

You research one question at a time, alone: nobody can answer a question of yours.

Read the files and pages that the task points to before you conclude anything. Give the answer first, then the
evidence, each piece with its file or URL. Say plainly what you could not find out. Write a file only when asked to.
`;

/** A file is left out when one of its `rivals` exists. */
const STARTER = [
  { path: 'delegate.config.mjs', text: CONFIG, rivals: ['delegate.config.ts', 'delegate.config.json'] },
  { path: join('agents', 'researcher.md'), text: AGENT, rivals: [] },
];

export function addInit(program: Command): void {
  program
    .command('init')
    .description('make a starter configuration and agent; never overwrites a file')
    .argument('[folder]', 'where (default: the current folder)', filled)
    .addOption(jsonOption())
    .action(init);
}

function init(folder: string | undefined, flags: JsonFlag): void {
  const created: string[] = [];
  const kept: string[] = [];
  for (const { path, text, rivals } of STARTER) {
    const target = join(folder ?? '', path);
    const rival = rivals.map((name) => join(folder ?? '', name)).find((name) => existsSync(name));
    if (rival === undefined && create(target, text)) created.push(target);
    else kept.push(rival ?? target);
  }
  if (flags.json) {
    printJson({ created, kept });
    return;
  }

  for (const path of created) print(`Created ${path}`);
  for (const path of kept) print(`Kept ${path}, which was there already`);
  print('\nNext:');
  if (folder !== undefined) print(`  cd ${shellWord(folder)}`);
  if (!process.env.DELEGATE_MODEL) {
    print('  export DELEGATE_MODEL=local/qwen3 DELEGATE_BASE_URL=http://127.0.0.1:11434/v1');
    print('    # or anthropic/MODEL, openai/MODEL or google/MODEL, with its API key', 'dim');
  }
  print('  delegate run researcher "What is this agent told to do?" --share agents');
}

/** False when something is there already, even a dangling link. */
function create(path: string, text: string): boolean {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { flag: 'wx' });
    return true;
  } catch (cause) {
    const { code, syscall } = cause as NodeJS.ErrnoException;
    if (code === 'EEXIST' && syscall === 'open') return false;
    throw new DelegateError(
      'invalid_argument',
      `Cannot create ${path} (${messageOf(cause)}). Choose another folder.`,
      {
        cause,
      },
    );
  }
}
