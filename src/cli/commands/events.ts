import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { eventText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

export function addEvents(program: Command): void {
  chatCommand(program, 'events')
    .description('show each model call and tool call, in order')
    .argument('<id>', ID_HELP)
    .action((text: string, flags: ChatFlags) =>
      onDelegation(text, flags, {
        act: (chat, id) => chat.events(id),
        format: (events) => events.map(eventText).join('\n'),
      }),
    );
}
