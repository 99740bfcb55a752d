import type { Command } from 'commander';
import type { LedgerSummary } from '../../core/quota/summary.js';
import { type ConfigFlag, filled, type JsonFlag, type TemporalFlags } from '../flags.js';

type QuotaFlags = { tenant: string } & TemporalFlags & ConfigFlag & JsonFlag;

const IDS_SHOWN = 20;

export function addQuota(command: Command): void {
  command
    .description('show a tenant’s running and queued delegations, and what it has spent today')
    .requiredOption('--tenant <id>', 'the tenant', filled)
    .action(showQuota);
}

async function showQuota(flags: QuotaFlags): Promise<void> {
  const { findTarget, show } = await import('../session.js');
  const { openHost } = await import('../../client/open-host.js');
  const { adminQuota } = await import('../../client/admin-quota.js');
  const { summaryLines } = await import('../../core/quota/summary.js');
  const { options, links } = await findTarget(flags);
  const host = openHost(options);
  try {
    const value = await adminQuota(host, flags.tenant);
    const text = value
      ? [...summaryLines(value), ...idLines(value)].join('\n')
      : 'This tenant has no ledger on this task queue. It has no quotas, or has started no delegation today.';
    show(flags, { value, text, link: value ? links?.delegation(value.workflow_id) : undefined });
  } finally {
    await host.close();
  }
}

function idLines(summary: LedgerSummary): string[] {
  return (['running', 'queued'] as const).flatMap((state) => {
    const ids = summary[state];
    const more = ids.length > IDS_SHOWN ? [`and ${ids.length - IDS_SHOWN} more, which --json lists`] : [];
    return ids.length > 0 ? ['', ...ids.slice(0, IDS_SHOWN).map((id) => `${id}  ${state}`), ...more] : [];
  });
}
