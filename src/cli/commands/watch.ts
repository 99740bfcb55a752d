import type { Command } from 'commander';
import type { Chat } from '../../frontends/library/api.js';
import { isFinished } from '../../core/fold/delegation.js';
import { EXIT, interruption } from '../exit.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand, filled } from '../flags.js';
import { delegationText } from '../output/format.js';
import { print } from '../output/terminal.js';
import { ID_HELP, resolveId } from '../resolve-id.js';

interface WatchFlags extends ChatFlags {
  after?: string;
  text?: boolean;
}

export function addWatch(program: Command): void {
  chatCommand(program, 'watch')
    .description('show what a delegation has done and what it does next, until it ends')
    .argument('<id>', ID_HELP)
    .option('--after <cursor>', 'start after the event that has this cursor', filled)
    .option('--text', 'with --json, also print the text while the model writes it')
    .action(watch);
}

async function watch(text: string, flags: WatchFlags): Promise<void> {
  const { withChat } = await import('../session.js');
  await withChat(flags, {}, async ({ chat }) => {
    const id = await resolveId(chat, text);
    const signal = interruption();
    await (flags.json ? printEvents : showEvents)(chat, id, flags, signal);
    if (signal.aborted) process.exitCode = EXIT.interrupted;
    else if ((await chat.get(id)).error_code !== null) process.exitCode = EXIT.failure;
  });
}

async function printEvents(
  chat: Chat,
  id: string,
  { after, text }: WatchFlags,
  signal: AbortSignal,
): Promise<void> {
  for await (const event of chat.watch(id, { after, text, signal })) print(JSON.stringify(event));
}

async function showEvents(chat: Chat, id: string, flags: WatchFlags, signal: AbortSignal): Promise<void> {
  const { showLive } = await import('../show-live.js');
  const delegation = await showLive(chat, id, { flags, signal, after: flags.after, write: print });
  if (isFinished(delegation)) print(`\n${delegationText(delegation)}`);
}
