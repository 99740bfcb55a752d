import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand, filled } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { appliedText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

export function addApply(program: Command): void {
  chatCommand(program, 'apply')
    .description("apply a delegation's changes to a folder, unless those files have been edited meanwhile")
    .argument('<id>', ID_HELP)
    .argument('[folder]', 'the folder that the files were shared from (default: the current folder)', filled)
    .action((text: string, folder: string | undefined, flags: ChatFlags) =>
      onDelegation(text, flags, {
        needs: { store: true },
        act: (chat, id) => chat.apply(id, folder ?? '.'),
        format: appliedText,
      }),
    );
}
