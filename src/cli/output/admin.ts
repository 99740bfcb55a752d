import type { AdminDelegation, AdminRow } from '../../client/admin.js';
import { isFinished } from '../../core/fold/delegation.js';
import { preview, quote } from '../../core/text/text.js';
import { delegationText } from './format.js';
import { table } from './layout.js';

export function adminTable(rows: (AdminRow | AdminDelegation)[]): string {
  if (rows.length === 0) return 'No delegation matches.';
  return table([
    ['ID', 'TENANT', 'CALLER', 'CHAT', 'AGENT', 'STATUS', 'CREATED'],
    ...rows.map(({ scope, ...row }) => [
      row.delegation_id,
      ...[scope.tenantId, scope.agentId, scope.chatId ?? '', row.target_agent_id].map((name) =>
        preview(name, 30),
      ),
      !isFinished(row) && 'cancel_requested' in row && row.cancel_requested ? 'cancelling' : row.status,
      row.created_at,
    ]),
  ]);
}

export function adminText(delegation: AdminDelegation): string {
  const { tenantId, agentId, chatId = '' } = delegation.scope;
  return `Tenant ${quote(tenantId)}, caller ${quote(agentId)}, chat ${quote(chatId)}\n\n${delegationText(delegation)}`;
}
