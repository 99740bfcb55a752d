import { setTimeout as sleep } from 'node:timers/promises';
import type { WaitOptions } from '../client/types.js';
import { isFinished } from '../core/fold/delegation.js';
import type { Delegation } from '../core/public-data.js';
import type { Chat } from '../frontends/library/api.js';
import { progressView } from './output/progress.js';
import { note } from './output/terminal.js';

const REFRESH_MS = 700;
/** Each costs a read at every refresh. */
const MOST_SHOWN = 10;
const LONG_IN_QUEUE_MS = 10_000;

/** `chat.wait`, with progress on standard error. The end comes from the wait, so a slow refresh never delays it. */
export async function follow(chat: Chat, ids: string[], options: WaitOptions): Promise<Delegation[]> {
  const view = new ProgressView();
  const ended = new AbortController();
  const unfinished = new Set(ids);
  let hinted = false;

  async function refresh(): Promise<void> {
    const reads = await Promise.allSettled([...unfinished].slice(0, MOST_SHOWN).map((id) => chat.get(id)));
    if (ended.signal.aborted) return;
    // A read that fails is for the wait to report.
    const delegations = reads.filter((read) => read.status === 'fulfilled').map((read) => read.value);
    for (const { delegation_id } of delegations.filter(isFinished)) unfinished.delete(delegation_id);
    if (!hinted && delegations.some(isLongQueued)) {
      hinted = true;
      view.clear();
      note(
        'No worker has taken it yet. Is `delegate worker` running, on this namespace and task queue?',
        'yellow',
      );
    }
    view.show(delegations.filter((delegation) => !isFinished(delegation)));
  }

  void (async () => {
    while (!ended.signal.aborted) {
      await refresh();
      await sleep(REFRESH_MS, undefined, { ref: false });
    }
  })();

  try {
    return await chat.wait(ids, options);
  } finally {
    ended.abort();
    view.clear();
  }
}

function isLongQueued({ status, created_at }: Delegation): boolean {
  return status === 'queued' && Date.now() - Date.parse(created_at) > LONG_IN_QUEUE_MS;
}
