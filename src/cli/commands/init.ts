import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { DelegateError, messageOf } from '../../core/errors.js';
import { shellWord } from '../../core/text/shell-quote.js';
import type { detectSandbox } from '../../sandbox/open-sandbox.js';
import type { JsonFlag } from '../flags.js';
import { filled, jsonOption } from '../flags.js';
import { indent } from '../output/layout.js';
import { note, print, printJson } from '../output/terminal.js';

const CONFIG_FILE = 'delegate.config.mjs';
const OTHER_CONFIG_FILES = ['delegate.config.ts', 'delegate.config.json'];

type Detected = Awaited<ReturnType<typeof detectSandbox>>;

const config = (sandbox: string): string => `export default {
  // The model, as provider/model. DELEGATE_MODEL can name it instead.
  //   anthropic/…, openai/… and google/… need only their usual API key in the environment.
  //   local/… is the OpenAI-compatible server at DELEGATE_BASE_URL.
  // defaultModel: 'local/qwen3',

  // Folders of Markdown agent files, and inline definitions.
  agents: ['agents'],

  // What \`delegate run --share\` may copy to a worker agent.
  shareIn: {
    allow: ['**'],
    // Leaves out .git, and whatever git ignores.
    gitignore: true,
    // Left out as well: files that tend to hold secrets, this tool's own files, and installed packages.
    ignore: [
      '.env*',
      '!.env.example',
      '.{npmrc,pypirc,netrc,pgpass,git-credentials}',
      '.{ssh,aws,gnupg,kube,docker}',
      '*.{pem,key}',
      '.delegate',
      '.mcp.json',
      'delegate.config.*',
      'node_modules',
    ],
  },

  // Where the Bash tool runs commands. Without a sandbox there is no Bash.
  ${sandbox}

  // Your own tools. An agent gets one by naming it under \`tools\`.
  tools: {},
};
`;

const AGENT = `---
name: researcher
description: Answers a question from the files and web pages that it is given, and names its sources.
tools: Read, Glob, Grep, Write, Edit, WebFetch
---

You research one question at a time.

Read the files and pages that the task points to before you conclude anything. Give the answer first, then the
evidence, each piece with its file or URL. Say plainly what you could not find out. Write a file only when asked to.
`;

export function addInit(program: Command): void {
  program
    .command('init')
    .description('make a starter configuration and agent; never overwrites a file')
    .argument('[folder]', 'where (default: the current folder)', filled)
    .addOption(jsonOption())
    .action(init);
}

async function init(folder: string | undefined, flags: JsonFlag): Promise<void> {
  const at = (...names: string[]): string => join(folder ?? '', ...names);
  const created: string[] = [];
  const kept: string[] = [];
  const add = (path: string, text: string): void => void (create(path, text) ? created : kept).push(path);

  const existing = [...OTHER_CONFIG_FILES, CONFIG_FILE]
    .map((name) => at(name))
    .find((path) => existsSync(path));
  let sandbox: Detected | undefined;
  if (existing === undefined) {
    const { detectSandbox } = await import('../../sandbox/open-sandbox.js');
    sandbox = await detectSandbox({ onProgress: note });
    add(at(CONFIG_FILE), config(sandboxLine(sandbox.kind, existsSync(at('node_modules')))));
  } else {
    kept.push(existing);
  }
  add(at('agents', 'researcher.md'), AGENT);
  if (flags.json) {
    printJson({ created, kept, sandbox: sandbox && (sandbox.kind ?? null) });
    return;
  }

  for (const path of created) print(`Created ${path}`);
  for (const path of kept) print(`Kept ${path}, which was there already`);
  if (sandbox) describeSandbox(sandbox);
  print('\nNext:');
  if (folder !== undefined) print(`  cd ${shellWord(folder)}`);
  if (!process.env.DELEGATE_MODEL) {
    print('  export DELEGATE_MODEL=local/qwen3 DELEGATE_BASE_URL=http://127.0.0.1:11434/v1');
    print(
      '    # for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768, or it silently drops the oldest messages',
      'dim',
    );
    print('    # or anthropic/MODEL, openai/MODEL or google/MODEL, with its API key', 'dim');
  }
  print('  delegate run researcher "What is this agent told to do?" --share agents');
}

/** Packages are not shared, so a command finds them through a read-only mount. */
function sandboxLine(kind: Detected['kind'], hasPackages: boolean): string {
  if (kind === undefined) return "// sandbox: { kind: 'bubblewrap' },";
  const mounts = kind === 'bubblewrap' && hasPackages ? ", mounts: { node_modules: 'node_modules' }" : '';
  return `sandbox: { kind: '${kind}'${mounts} },`;
}

function describeSandbox({ kind, problems }: Detected): void {
  if (kind === undefined) print('\nThis machine can run no sandbox, so agents have no Bash tool.');
  else if (kind === 'just-bash') {
    print('\nThe Bash tool runs in the just-bash sandbox, which has no node or git.');
  } else print('\nThe Bash tool runs in the bubblewrap sandbox.');
  for (const problem of problems) print(indent(problem), 'dim');
}

/** Returns false if the path already exists, even as a dangling link. */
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
