import { once } from 'node:events';
import type { Command } from 'commander';
import { Option } from 'commander';
import type { AdminFilter } from '../../client/admin-search.js';
import type * as Admin from '../../client/admin.js';
import type { Host } from '../../client/caller.js';
import type { ConfigFlag, JsonFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, count, filled, jsonOption, temporalOptions } from '../flags.js';
import { moment } from '../moment.js';
import { adminTable, adminText } from '../output/admin.js';
import { plural } from '../output/layout.js';
import { note, print } from '../output/terminal.js';
import type { UiLinks } from '../output/ui-links.js';

type AdminFlags = AdminFilter & TemporalFlags & ConfigFlag & JsonFlag;

const UNFINISHED = ['queued', 'running', 'unfinished'];
const STATUSES = [...UNFINISHED, 'completed', 'failed', 'cancelled'];
const ID_HELP = "a delegation's whole UUID";

export function addAdmin(program: Command): void {
  const admin = program
    .command('admin')
    .description('for the operator: list, get, cancel and export across chats');
  const subcommand = (name: string, statuses = STATUSES): Command =>
    addOptions(admin.command(name), [
      jsonOption(),
      configOption(),
      ...filterOptions(statuses),
      ...temporalOptions(),
    ]);

  subcommand('list')
    .description('list the delegations of every chat, unfinished first')
    .option('--children', 'nested delegations too')
    .option('--limit <rows>', 'rows on a page, at most 1000 (default: 20)', count)
    .option('--cursor <cursor>', 'where the last page ended')
    .action(list);
  subcommand('get').description('show any delegation, with its scope').argument('<id>', ID_HELP).action(get);
  subcommand('cancel', UNFINISHED)
    .description('stop one delegation, or every unfinished one that the filters match')
    .argument('[id]', ID_HELP, filled)
    .action(cancel);
  subcommand('export')
    .description('write scope, record and events as JSON Lines, children included')
    .argument('[ids...]', 'whole UUIDs (default: all that the filters match)')
    .action(exportLines);
}

function filterOptions(statuses: string[]): Option[] {
  const time = (value: string): Date => moment(value);
  return [
    new Option('--tenant <id>', 'only this tenant’s (default: every tenant’s)').argParser(filled),
    new Option('--status <status>', 'only these').choices(statuses),
    new Option('--since <time>', 'created then or later: 2026-03-01, 2026-03-01T09:30:00Z or 24h').argParser(
      time,
    ),
    new Option('--until <time>', 'created before then').argParser(time),
  ].map((option) => option.helpGroup('Filters:'));
}

async function withAdmin(
  flags: AdminFlags,
  command: Command,
  use: (admin: typeof Admin, host: Host, links: UiLinks | undefined) => Promise<void>,
): Promise<void> {
  if (flags.since && flags.until && flags.since >= flags.until) {
    command.error('error: --since must be before --until.');
  }
  const { findTarget } = await import('../session.js');
  const { openHost } = await import('../../client/open-host.js');
  const { options, links } = await findTarget(flags);
  const host = openHost(options);
  try {
    await use(await import('../../client/admin.js'), host, links);
  } finally {
    await host.close();
  }
}

async function list(
  flags: AdminFlags & { limit?: number; cursor?: string },
  command: Command,
): Promise<void> {
  const { show } = await import('../session.js');
  await withAdmin(flags, command, async ({ adminList }, host) => {
    const page = await adminList(host, flags, flags);
    const more = page.next_cursor === null ? '' : `\n\nFor more, add: --cursor ${page.next_cursor}`;
    show(flags, { value: page, text: adminTable(page.delegations) + more, link: undefined });
  });
}

async function get(id: string, flags: AdminFlags, command: Command): Promise<void> {
  const { show } = await import('../session.js');
  await withAdmin(flags, command, async ({ adminGet }, host, links) => {
    const value = await adminGet(host, id, flags);
    show(flags, { value, text: adminText(value), link: links?.delegation(value.delegation_id) });
  });
}

async function cancel(id: string | undefined, flags: AdminFlags, command: Command): Promise<void> {
  if ((id ?? flags.tenant ?? flags.status ?? flags.since ?? flags.until) === undefined) {
    command.error('error: give an ID or a filter. To cancel everything, give --status unfinished.');
  }
  const { show } = await import('../session.js');
  await withAdmin(flags, command, async ({ adminCancel, adminCancelAll }, host, links) => {
    if (id === undefined) {
      const delegations = await adminCancelAll(host, flags);
      show(flags, { value: delegations, text: adminTable(delegations), link: undefined });
      return;
    }
    const value = await adminCancel(host, id, flags);
    show(flags, { value, text: adminText(value), link: links?.delegation(value.delegation_id) });
  });
}

function exportLines(ids: string[], flags: AdminFlags, command: Command): Promise<void> {
  return withAdmin(flags, command, async ({ adminExport }, host) => {
    let written = 0;
    for await (const line of adminExport(host, ids, flags)) {
      print(JSON.stringify(line));
      written += 1;
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
    }
    note(`Exported ${plural(written, 'delegation')}.`, 'dim');
  });
}
