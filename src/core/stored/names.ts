/** Names that live in Temporal. Stored workflows carry them, so they never change. */

/** The version of every payload that this package stores. */
export const FORMAT = 1;

export const DEFAULT_TASK_QUEUE = 'delegate';
export const DELEGATION_WORKFLOW = 'delegation';
export const DELIVERY_WORKFLOW = 'delivery';
export const ROSTER_WORKFLOW = 'roster';

/** All three are Keywords. */
export const SEARCH_ATTRIBUTES = {
  chat: 'DelegateChatKey',
  tenant: 'DelegateTenantKey',
  target: 'DelegateTarget',
} as const;

export const STEER_SIGNAL = 'steer';
export const INHERIT_SIGNAL = 'inherit';

export const rosterId = (taskQueue: string): string => `delegate-roster:${taskQueue}`;
export const deliveryId = (delegationId: string): string => `${delegationId}:delivery`;
export const deliveryQueue = (taskQueue: string, notify: string): string => `${taskQueue}:notify:${notify}`;
export const stepActivityId = (step: number): string => `step-${step}`;
