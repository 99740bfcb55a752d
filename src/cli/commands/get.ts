import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { delegationText } from '../output/format.js';
import { adviceOn } from '../output/requests.js';
import { ID_HELP } from '../resolve-id.js';

export function addGet(program: Command): void {
  chatCommand(program, 'get')
    .description('show a delegation: its status, progress, open requests and answer')
    .argument('<id>', ID_HELP)
    .action((text: string, flags: ChatFlags) =>
      onDelegation(text, flags, {
        act: (chat, id) => chat.get(id),
        format: (delegation) => [delegationText(delegation), ...adviceOn(delegation, flags)].join('\n'),
      }),
    );
}
