import type { Scope } from '../core/scope.js';
import { DELEGATION_WORKFLOW, SEARCH_ATTRIBUTES } from '../core/stored/names.js';
import type { ScopeKeys } from '../core/stored/request.js';
import { sha256 } from '../store/sha256.js';

/**
 * Derives the keys for both writing and reading. Encoding the parts as JSON keeps them distinct, whatever characters
 * they hold.
 */
export function scopeKeys({ tenantId, agentId, chatId = '' }: Scope): ScopeKeys {
  return {
    tenant: tenantKey(tenantId),
    owner: keyOf(tenantId, agentId),
    chat: keyOf(tenantId, agentId, chatId),
  };
}

export function tenantKey(tenantId: string): string {
  return keyOf(tenantId);
}

/** The visibility filter for a chat's own delegations. */
export function chatFilter(scope: Scope): string {
  return `WorkflowType = '${DELEGATION_WORKFLOW}' AND ${SEARCH_ATTRIBUTES.chat} = '${scopeKeys(scope).chat}'`;
}

function keyOf(...parts: string[]): string {
  return sha256(JSON.stringify(parts));
}
