import type { Command } from 'commander';
import { STEER_BYTES } from '../../core/limits/limits.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { progressLine } from '../output/format.js';
import { textOrStdin } from '../read-stdin.js';
import { ID_HELP } from '../resolve-id.js';

export function addSteer(program: Command): void {
  chatCommand(program, 'steer')
    .description('add a message that the worker agent sees at its next step')
    .argument('<id>', ID_HELP)
    .argument('<message>', 'the message, or - for standard input')
    .option('--tainted', 'the message holds untrusted content')
    .action(async (text: string, argument: string, flags: ChatFlags & { tainted?: boolean }) => {
      const message = await textOrStdin(argument, STEER_BYTES);
      await onDelegation(text, flags, {
        act: (chat, id) => chat.steer(id, message, { tainted: flags.tainted }),
        format: (delegation) => `Sent to ${delegation.delegation_id} (${progressLine(delegation)}).`,
      });
    });
}
