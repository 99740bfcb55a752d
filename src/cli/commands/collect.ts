import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand, filled } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { collectedText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

interface CollectFlags extends ChatFlags {
  out?: string;
  overwrite?: boolean;
}

export function addCollect(program: Command): void {
  chatCommand(program, 'collect')
    .description('write the files that a delegation made into a folder')
    .argument('<id>', ID_HELP)
    .argument('[folder]', 'where to write them (default: the current folder)', filled)
    .option('--out <folder>', 'the same as the folder argument', filled)
    .option(
      '--overwrite',
      'replace files that differ, even ones edited since they were shared; `apply` is safer',
    )
    .action((text: string, argument: string | undefined, flags: CollectFlags, command: Command) => {
      if (argument !== undefined && flags.out !== undefined) {
        command.error('error: give the folder only once');
      }
      const folder = argument ?? flags.out ?? '.';
      return onDelegation(text, flags, {
        needs: { store: true },
        act: (chat, id) => chat.collect(id, folder, { overwrite: flags.overwrite }),
        format: (outputs) => collectedText(outputs, folder),
      });
    });
}
