import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { recordText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

export function addRecord(program: Command): void {
  chatCommand(program, 'record')
    .description('show what the worker agent saw, spent, was allowed and was denied')
    .argument('<id>', ID_HELP)
    .action((text: string, flags: ChatFlags) =>
      onDelegation(text, flags, { act: (chat, id) => chat.record(id), format: recordText }),
    );
}
