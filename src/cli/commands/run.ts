import { existsSync, statSync } from 'node:fs';
import type { Command } from 'commander';
import { InvalidArgumentError, Option } from 'commander';
import { DelegateError } from '../../core/errors.js';
import { isFinished } from '../../core/fold/delegation.js';
import { DEFAULT_LIMITS } from '../../core/limits/limits.js';
import type { DelegateCall, Delegation } from '../../core/public-data.js';
import { isObject } from '../../core/text/json.js';
import type { Chat } from '../../frontends/library/api.js';
import { EXIT, interruption } from '../exit.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand, commandLine, filled, positiveSeconds, repeated } from '../flags.js';
import { answerOf, collectedText, progressLine, spendingLine } from '../output/format.js';
import { plural } from '../output/layout.js';
import { adviceOn } from '../output/requests.js';
import { note, print, printJson, warn } from '../output/terminal.js';
import { textOrStdin } from '../read-stdin.js';
import { resolveId } from '../resolve-id.js';
import type { ChatSession } from '../session.js';

const PICK_UP_MS = 2000;

interface RunFlags extends ChatFlags {
  context?: string;
  schema?: string;
  share?: string[];
  out?: string;
  overwrite?: boolean;
  continues?: string;
  timeout?: number;
  tainted?: boolean;
  attended?: boolean;
  detach?: boolean;
}

export function addRun(program: Command): void {
  chatCommand(program, 'run')
    .description('delegate a task, show its progress and print the answer')
    .argument('<agent>', 'the worker agent; `delegate agents` lists them', filled)
    .argument('<task>', 'what to do, or - for standard input', filled)
    .option('--context <text>', 'what it should know, or - for standard input')
    .option('--schema <file>', 'a JSON Schema that the answer must meet', filled)
    .option('--share <path>', 'a file or folder below this one to copy in; may be repeated', repeated)
    .addOption(
      new Option('--out <folder>', 'write the files that it makes there')
        .argParser(outFolder)
        .conflicts('detach'),
    )
    .option('--overwrite', 'let --out replace files that differ')
    .option('--continues <id>', 'start from the transcript and files of a finished delegation', filled)
    .option('--timeout <seconds>', "lower the agent's time limit", positiveSeconds)
    .option('--tainted', 'the task or context holds untrusted content')
    .option('--attended', 'ask here before a gated call, instead of denying it; allow questions')
    .option('--detach', 'print the ID and return at once')
    .action(run);
}

async function run(agent: string, task: string, flags: RunFlags, command: Command): Promise<void> {
  if (task === '-' && flags.context === '-') {
    command.error('error: only one of the task and --context can be -');
  }
  const call = await readCall(agent, task, flags);
  const [{ withChat }, { showLive }] = [await import('../session.js'), await import('../show-live.js')];
  const needs = { worker: true, store: flags.share !== undefined || flags.out !== undefined };

  await withChat(flags, needs, async (session) => {
    const { chat, links } = session;
    const continues = flags.continues === undefined ? undefined : await resolveId(chat, flags.continues);
    // From here on, Ctrl-C must not end the command before it has printed the ID.
    const signal = interruption();
    const started = await chat.delegate(
      { ...call, continues },
      { workspace: process.cwd(), tainted: flags.tainted, attended: flags.attended },
    );
    const id = started.delegation_id;
    note(`Delegation ${id}`, 'dim');
    if (links) note(`Temporal UI: ${links.delegation(id)}`, 'dim');

    const taken = flags.detach ? await unlessRefused(chat, started) : started;
    const live = { flags, signal, write: note, attended: flags.attended };
    const delegation = flags.detach || isFinished(taken) ? taken : await showLive(chat, id, live);
    if (flags.json) printJson(delegation);
    if (isFinished(delegation)) {
      await conclude(delegation, flags, session);
    } else if (flags.detach) {
      if (!flags.json) print(id);
      note(`Follow it with: ${commandLine(['wait', id], flags)}`, 'dim');
    } else {
      note(`\nThe delegation keeps running without this command (${progressLine(delegation)}).`);
      note(`  To follow it: ${commandLine(['watch', id], flags)}`);
      note(`  To stop it:   ${commandLine(['cancel', id], flags)}`);
      for (const advice of adviceOn(delegation, flags)) note(advice);
      process.exitCode = EXIT.interrupted;
    }
  });
}

/**
 * Waits briefly for a worker to pick up the delegation, so that `--detach` does not report a refused one as started.
 */
async function unlessRefused(chat: Chat, started: Delegation): Promise<Delegation> {
  const giveUpAt = Date.now() + PICK_UP_MS;
  let now = started;
  while (now.status === 'queued' && Date.now() < giveUpAt) {
    [now = started] = await chat.wait([started.delegation_id], { timeoutSeconds: 0.1 });
  }
  return now.status === 'failed' && now.progress.steps === 0 ? now : started;
}

function outFolder(value: string): string {
  if (existsSync(filled(value)) && !statSync(value).isDirectory()) {
    throw new InvalidArgumentError('That is a file. Name a folder.');
  }
  return value;
}

async function readCall(agent: string, task: string, flags: RunFlags): Promise<DelegateCall> {
  const { taskBytes } = DEFAULT_LIMITS;
  return {
    target_agent_id: agent,
    task: await textOrStdin(task, taskBytes),
    context: flags.context === undefined ? undefined : await textOrStdin(flags.context, taskBytes),
    result_schema: flags.schema === undefined ? undefined : await readSchema(flags.schema),
    share_in: flags.share,
    timeout_seconds: flags.timeout,
  };
}

async function readSchema(file: string): Promise<Record<string, unknown>> {
  const { readJsonFile } = await import('../../worker/config/read-json.js');
  const schema = await readJsonFile(file);
  if (isObject(schema)) return schema;
  throw new DelegateError('invalid_argument', `${file} must hold a JSON Schema, which is an object.`);
}

/** Prints the outcome. The partial answer and the files of a failed delegation are printed and collected too. */
async function conclude(delegation: Delegation, flags: RunFlags, { chat }: ChatSession): Promise<void> {
  const { delegation_id, error_code, error, progress, outputs, deleted } = delegation;
  const answer = answerOf(delegation);
  if (!flags.json && answer !== '') print(answer);
  warn(delegation.warnings);
  if (progress.steps > 0) note(`${progressLine(delegation)} · ${spendingLine(delegation)}`, 'dim');
  if (progress.denials > 0) {
    note(`See what was denied with: ${commandLine(['record', delegation_id], flags)}`, 'dim');
  }
  if (error_code !== null) {
    note(`error: ${error ?? ''} (${error_code})`, 'red');
    if (error_code === 'unknown_target') {
      note('`delegate agents` lists them all. One that names its `callers` needs --agent.', 'dim');
    }
    process.exitCode = EXIT.failure;
  }

  if (flags.out !== undefined && (error_code === null || outputs.length > 0)) {
    note(
      collectedText(await chat.collect(delegation_id, flags.out, { overwrite: flags.overwrite }), flags.out),
    );
  } else if ((flags.share ?? flags.continues) && outputs.length + deleted.length > 0) {
    note(`It wrote ${plural(outputs.length, 'file')}, and deleted ${deleted.length}.`);
    note(`  To see the change:  ${commandLine(['diff', delegation_id], flags)}`);
    note(`  To apply it here:   ${commandLine(['apply', delegation_id], flags)}`);
    note(`  To copy the files:  ${commandLine(['collect', delegation_id, 'out'], flags)}`);
  } else if (outputs.length > 0) {
    note(
      `It wrote ${plural(outputs.length, 'file')}: ${commandLine(['collect', delegation_id, 'out'], flags)}`,
    );
  }
}
