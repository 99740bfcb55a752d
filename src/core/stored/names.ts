/** Names that live in Temporal. Stored workflows carry them, so they never change. */

export const DEFAULT_TASK_QUEUE = 'delegate';
export const DELEGATION_WORKFLOW = 'delegation';
export const DELIVERY_WORKFLOW = 'delivery';
export const ARCHIVE_WORKFLOW = 'archive';
export const ROSTER_WORKFLOW = 'roster';
export const LEDGER_WORKFLOW = 'quotaLedger';

/** All three are Keywords. */
export const SEARCH_ATTRIBUTES = {
  chat: 'DelegateChatKey',
  tenant: 'DelegateTenantKey',
  target: 'DelegateTarget',
} as const;

export const STEER_SIGNAL = 'steer';
export const INHERIT_SIGNAL = 'inherit';
/** Tells a delivery whether the tool returned the ending to its model. */
export const SEEN_SIGNAL = 'seen';
/** In the memo of a delivery that had nothing to do, because the model had seen the ending. */
export const SKIPPED_MEMO_KEY = 'skipped';
/** In the memo of a delegation whose format was raised by a local activity's result. See `Run.raiseFormat`. */
export const FORMAT_MEMO_KEY = 'format';
export const ANSWER_SIGNAL = 'answer';

/** The signals between a delegation and its children. */
export const TREE_SIGNALS = {
  draw: 'draw',
  allow: 'allow',
  recallLease: 'recall-lease',
  claimUses: 'claim-uses',
  usesTaken: 'uses-taken',
  relayRequest: 'relay-request',
  park: 'park',
  unpark: 'unpark',
  resume: 'resume',
} as const;

export const rosterId = (taskQueue: string): string => `delegate-roster:${taskQueue}`;
export const ledgerId = (taskQueue: string, tenantKey: string): string =>
  `delegate-quota:${taskQueue}:${tenantKey}`;
export const archiveId = (delegationId: string): string => `${delegationId}:archive`;
export const deliveryId = (delegationId: string): string => `${delegationId}:delivery`;
export const deliveryQueue = (taskQueue: string, notify: string): string => `${taskQueue}:notify:${notify}`;
export const requestQueue = (taskQueue: string, notify: string): string => `${taskQueue}:requests:${notify}`;
/** The activity, on that queue, that gives a request to the host's handler. */
export const PUSH_REQUEST = 'pushRequest';
/** The ID of a model activity. A step has another round after a compaction or a discarded attempt. */
export const stepActivityId = (step: number, round: number): string =>
  round === 1 ? `step-${step}` : `step-${step}.${round}`;

/** The failure type of an activity that has not begun its work, and leaves it for another worker or time. */
export const HANDED_ON = 'handed_on';
