import { once } from 'node:events';
import type { Command } from 'commander';
import { InvalidArgumentError, Option } from 'commander';
import type { PageOptions } from '../../client/admin-list.js';
import type { AdminFilter } from '../../client/admin-search.js';
import type * as Admin from '../../client/admin.js';
import type { Host } from '../../client/caller.js';
import { USAGE_GROUPS, type UsageGroup } from '../../core/fold/usage-report.js';
import type { ConfigFlag, JsonFlag, TemporalFlags } from '../flags.js';
import { addOptions, configOption, count, filled, jsonOption, temporalOptions } from '../flags.js';
import { moment } from '../moment.js';
import { adminTable, adminText, cancelledTable, usageTable } from '../output/admin.js';
import { transcriptText } from '../output/format.js';
import { plural } from '../output/layout.js';
import { note, print } from '../output/terminal.js';
import type { UiLinks } from '../output/ui-links.js';
import { addErase } from './erase.js';
import { addQuota } from './quota.js';

type AdminFlags = AdminFilter & TemporalFlags & ConfigFlag & JsonFlag;

const UNFINISHED = ['queued', 'running', 'unfinished'];
const STATUSES = [...UNFINISHED, 'completed', 'failed', 'cancelled'];
const ID_HELP = "a delegation's whole UUID";

export function addAdmin(program: Command): void {
  const admin = program
    .command('admin')
    .description('for the operator: inspect, cancel, export, bill and erase across chats');
  const subcommand = (name: string, filters = filterOptions(STATUSES)): Command =>
    addOptions(admin.command(name), [
      jsonOption(),
      configOption(),
      ...filters.map((option) => option.helpGroup('Filters:')),
      ...temporalOptions(),
    ]);

  subcommand('list')
    .description('list the delegations of every chat, unfinished first')
    .option('--children', 'nested delegations too')
    .addOption(
      new Option('--sort <order>', 'cost lists the most expensive first')
        .choices(['recent', 'cost'])
        .default('recent'),
    )
    .option('--limit <rows>', 'rows on a page, at most 1000 (default: 20)', count)
    .option('--cursor <cursor>', 'where the last page ended')
    .action(list);
  subcommand('get').description('show any delegation, with its scope').argument('<id>', ID_HELP).action(get);
  subcommand('transcript')
    .description('show every message of any delegation')
    .argument('<id>', ID_HELP)
    .action(transcript);
  subcommand('cancel', filterOptions(UNFINISHED))
    .description('stop one delegation, or every unfinished one that the filters match')
    .argument('[id]', ID_HELP, filled)
    .action(cancel);
  subcommand('export')
    .description('write scope, answer, record and events as JSON Lines, children included')
    .argument('[ids...]', 'whole UUIDs (default: all that the filters match)')
    .option('--transcript', 'add every message')
    .action(exportLines);
  subcommand('usage', [tenantOption(), ...spanOptions('calls made')])
    .description('add up the tokens and the cost of model calls')
    .option('--by <groups>', `any of ${USAGE_GROUPS.join(',')} (default: tenant)`, groups)
    .action(usage);
  addQuota(subcommand('quota', []));
  addErase(subcommand('erase', []));
}

function filterOptions(statuses: string[]): Option[] {
  const status = new Option('--status <status>', 'only these').choices(statuses);
  return [tenantOption(), status, ...spanOptions('created')];
}

function tenantOption(): Option {
  return new Option('--tenant <id>', 'only this tenant’s (default: every tenant’s)').argParser(filled);
}

function spanOptions(what: string): Option[] {
  return [
    new Option('--since <time>', `${what} then or later: 2026-03-01, 2026-03-01T09:30:00Z or 24h`),
    new Option('--until <time>', `${what} before then`),
  ].map((option) => option.argParser((value) => moment(value)));
}

/** The flag may be repeated. */
function groups(value: string, earlier: UsageGroup[] = []): UsageGroup[] {
  const named = value.split(',').map((name) => {
    const group = USAGE_GROUPS.find((known) => known === name.trim());
    if (group) return group;
    throw new InvalidArgumentError(`Give any of ${USAGE_GROUPS.join(', ')}, with commas between them.`);
  });
  return [...new Set([...earlier, ...named])];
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

async function list(flags: AdminFlags & PageOptions, command: Command): Promise<void> {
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

async function transcript(id: string, flags: AdminFlags, command: Command): Promise<void> {
  const { show } = await import('../session.js');
  await withAdmin(flags, command, async ({ adminTranscript }, host) => {
    const value = await adminTranscript(host, id, flags);
    show(flags, { value, text: transcriptText(value), link: undefined });
  });
}

async function usage(flags: AdminFlags & { by?: UsageGroup[] }, command: Command): Promise<void> {
  const { show } = await import('../session.js');
  const { tenant: tenantId, since, until, by = ['tenant'] } = flags;
  await withAdmin(flags, command, async ({ adminUsage }, host) => {
    const value = await adminUsage(host, { tenantId, since, until, by });
    show(flags, { value, text: usageTable(value, by), link: undefined });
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
      show(flags, { value: delegations, text: cancelledTable(delegations), link: undefined });
      return;
    }
    const value = await adminCancel(host, id, flags);
    show(flags, { value, text: adminText(value), link: links?.delegation(value.delegation_id) });
  });
}

function exportLines(
  ids: string[],
  flags: AdminFlags & { transcript?: boolean },
  command: Command,
): Promise<void> {
  return withAdmin(flags, command, async ({ adminExport }, host) => {
    let written = 0;
    for await (const line of adminExport(host, ids, flags, flags)) {
      print(JSON.stringify(line));
      written += 1;
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
    }
    note(`Exported ${plural(written, 'delegation')}.`, 'dim');
  });
}
