import { setTimeout as sleep } from 'node:timers/promises';
import type { WaitOptions } from '../client/types.js';
import { DelegateError } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import type { Delegation } from '../core/public-data.js';
import type { Chat } from '../frontends/library/api.js';
import { ProgressView } from './output/progress.js';

const REFRESH_MS = 700;
/** Each costs a read at every refresh. */
const MOST_SHOWN = 10;
const LONG_IN_QUEUE_MS = 10_000;
const NO_WORKER =
  'No worker has taken it yet. Is `delegate worker` running, on this namespace and task queue?';
const NO_SERVER = 'Temporal is not answering. The delegation is safe, and continues when Temporal is back.';

/** `chat.wait`, with progress on standard error. The end comes from the wait, so a slow refresh never delays it. */
export async function follow(chat: Chat, ids: string[], options: WaitOptions): Promise<Delegation[]> {
  const view = new ProgressView();
  const stop = showProgress(chat, ids, view);
  try {
    return await chat.wait(ids, options);
  } finally {
    stop();
    view.clear();
  }
}

/** Keeps the view's status lines fresh. Returns the function that stops that. */
export function showProgress(chat: Chat, ids: string[], view: ProgressView): () => void {
  const ended = new AbortController();
  const unfinished = new Set(ids);

  async function refresh(): Promise<void> {
    const reads = await Promise.allSettled([...unfinished].slice(0, MOST_SHOWN).map((id) => chat.get(id)));
    if (ended.signal.aborted) return;
    const delegations = reads.filter((read) => read.status === 'fulfilled').map((read) => read.value);
    for (const { delegation_id } of delegations.filter(isFinished)) unfinished.delete(delegation_id);
    if (delegations.some(isLongQueued)) view.hint(NO_WORKER);
    if (reads.some(isOutage)) view.hint(NO_SERVER);
    view.show(delegations.filter((delegation) => !isFinished(delegation)));
  }

  void (async () => {
    while (!ended.signal.aborted) {
      await refresh();
      await sleep(REFRESH_MS, undefined, { ref: false });
    }
  })();

  return () => ended.abort();
}

/** Any other failure of a read is for the wait or the watch to report. */
function isOutage(read: PromiseSettledResult<unknown>): boolean {
  return read.status === 'rejected' && read.reason instanceof DelegateError && read.reason.retryable;
}

/** A delegation that waits for its tenant's quota is queued too, but a worker has taken it. */
function isLongQueued({ status, progress, created_at }: Delegation): boolean {
  return (
    status === 'queued' &&
    progress.waiting_for !== 'quota' &&
    Date.now() - Date.parse(created_at) > LONG_IN_QUEUE_MS
  );
}
