import { constants } from 'node:os';
import { z } from 'zod';
import type { ToolSpec } from '../../core/agent.js';
import { classify } from '../../core/capabilities.js';
import { KIB } from '../../core/limits/limits.js';
import { type ResultBound, withinBound } from '../../core/limits/result-bound.js';
import { byteLength, preview, quote } from '../../core/text/text.js';
import type { OutputLimits } from '../../files/manifest.js';
import { openSandbox } from '../../sandbox/open-sandbox.js';
import type { LeftOut } from '../../sandbox/record-changes.js';
import type { Sandbox } from '../../sandbox/sandbox.js';
import type { SandboxSettings } from '../../sandbox/settings.js';
import { Shell, type ShellResult } from '../../sandbox/shell.js';
import type { ExternalTool } from '../deployment.js';
import { count, readArguments, text } from './arguments.js';
import { ToolError } from './tool-error.js';

const DEFAULT_MS = 120_000;
const LONGEST_MS = 600_000;
/** Linux takes at most 128 KiB in one argument. */
const COMMAND_BYTES = 120 * KIB;
const PATHS_NAMED = 5;

const schema = z.object({ command: text, timeout: count });

/** Throws if the sandbox fails its probe. */
export async function openBash(
  chosen: SandboxSettings | Sandbox,
  warn: (message: string) => void,
): Promise<ExternalTool & { close(): Promise<void> }> {
  const sandbox = await openSandbox(chosen);
  const shell = new Shell(sandbox, warn);
  return {
    spec: specOf(sandbox),
    close: () => shell.close(),
    async run(args, { signal, delegationId, scope }, files) {
      if (!files) {
        throw new ToolError(
          'Bash was not run, because a different tool had that name when this delegation began.',
        );
      }
      const { command, timeout = 0 } = readArguments(schema, args);
      checkCommand(command);
      const { workspace, runId, bound, ignore, hideSecrets } = files;
      const { store, manifest, limits } = workspace;
      const timeoutMs = Math.min(timeout || DEFAULT_MS, LONGEST_MS);
      const owner = { delegationId, scope };
      const result = await shell.run({
        owner,
        runId,
        command,
        timeoutMs,
        keptBytes: bound.text_bytes,
        store,
        manifest,
        limits,
        ignore,
        signal,
      });
      workspace.takeIn(result);

      const heading = [ending(result, timeoutMs), ...leftOutNotes(result.leftOut, limits)].join('\n');
      const shown = fitted(
        (bytes) => `${hideSecrets(heading)}\n${result.output.text(bytes, hideSecrets) || '(no output)'}`,
        bound,
      );
      if (result.exceeded) throw new ToolError(shown);
      return shown;
    },
  };
}

function specOf(sandbox: Sandbox): ToolSpec {
  const description = [
    'Runs a bash command in /workspace, which holds your files. There is no network.',
    sandbox.description,
    'Each command gets a new shell, and its processes end with it.',
    'Changes to files are kept. /tmp and ignored paths are scratch space, which only Bash sees.',
  ];
  return {
    name: 'Bash',
    description: description.filter(Boolean).join(' '),
    input_schema: {
      type: 'object',
      properties: {
        command: { type: 'string' },
        timeout: {
          type: 'integer',
          description: `In milliseconds; ${DEFAULT_MS} by default, ${LONGEST_MS} at most.`,
        },
        description: { type: 'string', description: 'What it does, in a few words.' },
      },
      required: ['command'],
    },
    kind: 'workspace',
    alone: true,
    ...classify({ capabilities: ['local-read', 'local-write'], idempotent: true }),
  };
}

function checkCommand(command: string): void {
  if (command.trim() === '') throw new ToolError('command is empty.');
  if (command.includes('\0')) {
    throw new ToolError('command holds a NUL character. Write it as an escape, with printf.');
  }
  if (byteLength(command) > COMMAND_BYTES) {
    throw new ToolError(`command is over ${COMMAND_BYTES} bytes. Put long text into a file first.`);
  }
}

function ending({ exitCode, exceeded }: ShellResult, timeoutMs: number): string {
  switch (exceeded) {
    case 'time':
      return `The command timed out after ${timeoutMs} ms, and was killed. timeout may be up to ${LONGEST_MS}.`;
    case 'output':
      return 'The command was killed because its output did not end. Make it print less.';
    case 'memory':
      return 'The command was killed at the memory limit. Do less at once.';
    case 'processes':
      return 'The command was killed at the limit on processes and threads. Do less at once.';
    case 'disk':
      return 'The command went over the limit on disk space. None of its changes was kept, and scratch files are gone. Write less.';
    case undefined: {
      const signal = Object.entries(constants.signals).find(([, number]) => number === exitCode - 128)?.[0];
      const cause = signal === 'SIGXFSZ' ? `${signal}: a file went over the limit on disk space` : signal;
      return `Exit code: ${exitCode}${cause ? ` (${cause})` : ''}`;
    }
  }
}

function leftOutNotes(leftOut: LeftOut[], { maxFiles, maxBytes }: OutputLimits): string[] {
  const reasons: Record<LeftOut['why'], string> = {
    kind: 'only regular files with UTF-8 paths are kept, not links or special files',
    name: 'the path is too long, or has a control character',
    limits: `the limit is ${maxFiles} written files, of ${maxBytes} bytes together`,
  };
  return Object.entries(reasons).flatMap(([why, reason]) => {
    const paths = leftOut.filter((change) => change.why === why).map(({ path }) => path);
    if (paths.length === 0) return [];
    const named = paths
      .sort()
      .slice(0, PATHS_NAMED)
      .map((path) => quote(preview(path, 100)));
    const more = paths.length > PATHS_NAMED ? ` and ${paths.length - PATHS_NAMED} more` : '';
    return [`Left out of the workspace: ${named.join(', ')}${more} (${reason}).`];
  });
}

/** Shortens the middle of the output until the result fits. The usual truncation would remove its end. */
function fitted(render: (outputBytes: number) => string, bound: ResultBound): string {
  for (let bytes = bound.text_bytes; ; bytes = Math.floor(bytes * 0.9)) {
    const rendered = render(bytes);
    if (bytes === 0 || withinBound(rendered, bound) === rendered) return rendered;
  }
}
