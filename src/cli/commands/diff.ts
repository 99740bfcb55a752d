import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { note, printExact, printJson } from '../output/terminal.js';
import { ID_HELP, resolveId } from '../resolve-id.js';

export function addDiff(program: Command): void {
  chatCommand(program, 'diff')
    .description("show a delegation's changes to the shared files, as a patch for `git apply`")
    .argument('<id>', ID_HELP)
    .action(async (text: string, flags: ChatFlags) => {
      const { withChat } = await import('../session.js');
      const diff = await withChat(flags, { store: true }, async ({ chat }) =>
        chat.diff(await resolveId(chat, text)),
      );
      if (flags.json) printJson(diff);
      else if (diff === '') note('The delegation has changed no files.');
      else printExact(diff);
    });
}
