import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { canonicalJson } from '../../core/text/json.js';

/**
 * Variables that differ between one person's terminals or commands, and are ignored. Any other variable may matter
 * to a tool.
 */
const INCIDENTAL =
  /^(_|PWD|OLDPWD|SHLVL|COLUMNS|LINES|COLORTERM|(NO|FORCE)_COLOR|WINDOWID|GPG_TTY|STY|INIT_CWD|SSH_(TTY|CLIENT|CONNECTION)|XDG_SESSION_\w+|(TERM|TMUX)(_\w+)?|(ITERM|KITTY|WEZTERM|WT|VSCODE|GNOME_TERMINAL|STARSHIP|ATUIN|npm)_.+)$/;

const RELATIVE_IMPORT = /\b(?:from|import|require)\s*\(?\s*['"`](\.\.?\/[^'"`\n]*)['"`]/g;
const ENDINGS = ['', '.ts', '.js', '.mts', '.mjs', '.cjs', '.json', '/index.ts', '/index.js'];

interface Inputs {
  settings: unknown;
  /** The files that these import by a relative path count too, because they may hold the code of tools. */
  files: string[];
  env: NodeJS.ProcessEnv;
}

/** Changes when a worker that was started from these inputs would be out of date. */
export function fingerprint({ settings, files, env }: Inputs): string {
  const sources = new Map<string, string>();
  for (const file of files) addSource(resolve(file), sources);
  const variables = Object.fromEntries(Object.entries(env).filter(([name]) => !INCIDENTAL.test(name)));
  // A new build or version of this package counts too.
  const installed = [import.meta.url, statSync(new URL(import.meta.url)).ctimeMs];
  return createHash('sha256')
    .update(canonicalJson([settings, [...sources], variables, installed]))
    .digest('hex');
}

function addSource(path: string, sources: Map<string, string>): void {
  if (sources.has(path)) return;
  let text;
  try {
    text = readFileSync(path, 'utf8');
  } catch {
    return;
  }
  sources.set(path, text);
  for (const [, specifier = ''] of text.matchAll(RELATIVE_IMPORT)) {
    // TypeScript names `tools.ts` as `./tools.js`.
    const candidates = [
      specifier.replace(/\.([cm]?)js$/, '.$1ts'),
      ...ENDINGS.map((ending) => specifier + ending),
    ];
    for (const candidate of candidates) addSource(resolve(dirname(path), candidate), sources);
  }
}
