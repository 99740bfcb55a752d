/**
 * A lane is one of Temporal's fairness keys. When work waits, lanes take turns, and each is served in order.
 * A tenant has two, however many chats it has. Calls of a chat's burst go in the second, so that they do not
 * hold up the tenant's other chats.
 */
import type { DelegationRequest, ScopeKeys } from '../stored/request.js';

/** Workflow tasks always use this lane, so that a tenant's delegations begin in the order of their starts. */
export function tenantLane({ tenant }: ScopeKeys): string {
  return tenant.slice(0, 16);
}

/** The lane of a delegation's model and tool calls. */
export function laneOf({ keys, in_burst }: DelegationRequest): string {
  return in_burst ? `${tenantLane(keys)}:burst` : tenantLane(keys);
}
