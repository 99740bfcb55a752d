import type { Command } from 'commander';
import { Option } from 'commander';
import { isFinished } from '../../core/fold/delegation.js';
import { EXIT, interruption } from '../exit.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand, scopeOf, seconds } from '../flags.js';
import { follow } from '../follow.js';
import { delegationText } from '../output/format.js';
import { plural } from '../output/layout.js';
import { adviceOn } from '../output/requests.js';
import { note } from '../output/terminal.js';
import { resolveId } from '../resolve-id.js';

interface WaitFlags extends ChatFlags {
  until: 'all' | 'any';
  timeout?: number;
}

export function addWait(program: Command): void {
  chatCommand(program, 'wait')
    .description('wait for delegations to end or to ask for something, showing their progress')
    .argument('[ids...]', 'IDs or unique prefixes (default: all that are unfinished in this chat)')
    .addOption(new Option('--until <which>', 'which must end').choices(['all', 'any']).default('all'))
    .option('--timeout <seconds>', 'stop waiting after this long; the delegations keep running', seconds)
    .action(wait);
}

async function wait(texts: string[], flags: WaitFlags): Promise<void> {
  const { show, withChat } = await import('../session.js');
  await withChat(flags, {}, async ({ chat, links }) => {
    const ids: string[] = [];
    for (const text of texts) ids.push(await resolveId(chat, text));
    if (texts.length === 0) {
      const unfinished = await chat.wait(undefined, { timeoutSeconds: 0 });
      ids.push(...unfinished.map(({ delegation_id }) => delegation_id));
    }

    const signal = interruption();
    const options = { until: flags.until, timeoutSeconds: flags.timeout, signal };
    const delegations = ids.length === 0 ? [] : await follow(chat, ids, options);
    const id = delegations.length === 1 ? delegations[0]?.delegation_id : undefined;
    const { chatFilter } = await import('../../client/scope-keys.js');
    show(flags, {
      value: delegations,
      text: delegations.map(delegationText).join('\n\n') || 'Nothing in this chat is unfinished.',
      link: id === undefined ? links?.search(chatFilter(scopeOf(flags))) : links?.delegation(id),
    });

    const going = delegations.filter((delegation) => !isFinished(delegation));
    if (going.length > 0) note(`Not finished yet: ${plural(going.length, 'delegation')}.`);
    for (const advice of going.flatMap((delegation) => adviceOn(delegation, flags))) note(advice);
    if (delegations.some(({ error_code }) => error_code !== null)) process.exitCode = EXIT.failure;
    if (signal.aborted) process.exitCode = EXIT.interrupted;
  });
}
