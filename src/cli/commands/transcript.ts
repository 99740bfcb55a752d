import type { Command } from 'commander';
import type { ChatFlags } from '../flags.js';
import { chatCommand } from '../flags.js';
import { onDelegation } from '../on-delegation.js';
import { transcriptText } from '../output/format.js';
import { ID_HELP } from '../resolve-id.js';

export function addTranscript(program: Command): void {
  chatCommand(program, 'transcript')
    .description('show every message that the worker agent read or wrote')
    .argument('<id>', ID_HELP)
    .action((text: string, flags: ChatFlags) =>
      onDelegation(text, flags, {
        act: (chat, id) => chat.transcript(id),
        format: transcriptText,
      }),
    );
}
