import type { Command } from 'commander';
import { Option } from 'commander';
import { STATUSES } from '../../core/arguments/tool-arguments.js';
import type { Status } from '../../core/public-data.js';
import type { ChatFlags } from '../flags.js';
import { chatCommand, commandLine, count, scopeOf } from '../flags.js';
import { rowsTable } from '../output/format.js';

interface ListFlags extends ChatFlags {
  status?: Status;
  limit?: number;
  cursor?: string;
}

export function addList(program: Command): void {
  chatCommand(program, 'list')
    .description("list this chat's delegations, unfinished first")
    .addOption(new Option('--status <status>', 'only these').choices(STATUSES))
    .option('--limit <rows>', 'rows on a page, at most 100 (default: 20)', count)
    .option('--cursor <cursor>', 'where the last page ended')
    .action(list);
}

async function list(flags: ListFlags): Promise<void> {
  const { show, withChat } = await import('../session.js');
  const { chatFilter } = await import('../../client/scope-keys.js');
  const { status, limit, cursor } = flags;
  await withChat(flags, {}, async ({ chat, links }) => {
    const page = await chat.list({ status, limit, cursor });
    const none = `This chat has no ${status ? `${status} ` : ''}delegations.`;
    const lines = [page.delegations.length > 0 ? rowsTable(page.delegations) : none];
    if (page.next_cursor !== null) {
      const same = [...(status ? ['--status', status] : []), ...(limit ? ['--limit', String(limit)] : [])];
      lines.push(`\nMore: ${commandLine(['list', ...same, '--cursor', page.next_cursor], flags)}`);
    }
    const filter = chatFilter(scopeOf(flags));
    if (!links) lines.push(`\nThis chat's filter in the Temporal UI: ${filter}`);
    show(flags, { value: page, text: lines.join('\n'), link: links?.search(filter) });
  });
}
