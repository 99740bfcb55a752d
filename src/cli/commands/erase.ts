import { createInterface } from 'node:readline/promises';
import { type Command, InvalidArgumentError } from 'commander';
import type { Erased } from '../../client/types.js';
import { DelegateError } from '../../core/errors.js';
import { quote } from '../../core/text/text.js';
import { type ConfigFlag, filled, type JsonFlag, type TemporalFlags } from '../flags.js';
import { plural } from '../output/layout.js';
import { note } from '../output/terminal.js';

type EraseFlags = { tenant: string; agent?: string; chat?: string; yes?: boolean } & TemporalFlags &
  ConfigFlag &
  JsonFlag;

/** Unlike other commands, it takes no default for the tenant, the agent, the chat or the store. */
export function addErase(command: Command): void {
  command
    .description('remove a tenant or one chat permanently: delegations, files and archive')
    .requiredOption('--tenant <id>', 'the tenant', once)
    .option('--agent <id>', 'with --chat: the calling agent', once)
    .option('--chat <id>', 'with --agent: only this chat', once)
    .option('-y, --yes', 'do not ask first')
    .action(erase);
}

function once(value: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Give it once.');
  return filled(value);
}

async function erase(flags: EraseFlags, command: Command): Promise<void> {
  const { tenant: tenantId, agent: agentId, chat: chatId } = flags;
  if ((agentId === undefined) !== (chatId === undefined)) {
    command.error(
      'error: give both --agent and --chat to erase one chat, or neither to erase the whole tenant.',
    );
  }
  const chat = agentId !== undefined && chatId !== undefined ? { agentId, chatId } : undefined;
  const subject = chat
    ? `the chat ${quote(chat.chatId)} of agent ${quote(chat.agentId)} in tenant ${quote(tenantId)}`
    : `every chat of tenant ${quote(tenantId)}`;

  const { show, withSession } = await import('../session.js');
  await withSession(flags, { store: 'named' }, async ({ delegates, options }) => {
    const { address = '', namespace, store } = options;
    const andStore = store === undefined ? '' : ` and from the store ${store}`;
    note(`This erases ${subject}, from namespace ${quote(namespace)} at ${address}${andStore}.`);
    if (!flags.yes) await confirm();
    const value = await delegates.admin.erase({ tenantId, ...chat });
    show(flags, { value, text: erasedText(value), link: undefined });
  });
}

async function confirm(): Promise<void> {
  process.stderr.write('It cannot be undone. Type yes to go on: ');
  const lines = createInterface({ input: process.stdin });
  const first = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!process.stdin.isTTY || first.done) process.stderr.write('\n');
  if (!first.done && /^y(es)?$/i.test(first.value.trim())) return;
  throw new DelegateError('invalid_argument', 'Nothing was erased. Answer yes, or pass --yes.');
}

function erasedText({ delegations, files, ownerless_files, warnings }: Erased): string {
  const left = `Left ${plural(ownerless_files, 'file')} that release 0.1 stored with no owner. Others may share those, so let them expire by age.`;
  const erased = `Erased ${plural(delegations, 'delegation')} and ${plural(files, 'stored file')}.`;
  return [erased, ...(ownerless_files > 0 ? [left] : []), ...warnings].join('\n');
}
