import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { delegationText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

export function addCancel(program: Command): void {
  chatCommand(program, 'cancel')
    .description('stop a delegation and its descendants, keeping the work so far')
    .argument('<id>', ID_HELP)
    .action((text: string, flags: ChatFlags) =>
      onDelegation(text, flags, { act: (chat, id) => chat.cancel(id), format: delegationText }),
    );
}
