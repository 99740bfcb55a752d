import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { DelegateError } from '../core/errors.js';
import { JournalFollower, type Snapshot } from '../history/follow.js';
import { isLimitError } from '../temporal/rpc.js';
import type { PollBudget, PollOwner } from './poll-budget.js';
import { ShortPolls } from './short-polls.js';

/** One delegation's follower, and the readers that share it. */
interface Feed {
  workflowId: string;
  owner: PollOwner;
  follower: JournalFollower;
  /** A function for each reader, which wakes it. */
  readers: Set<() => void>;
  stopped: AbortController;
  failure?: { error: unknown };
}

/** The pause before each short poll, and before another try after an error. */
const PAUSE_MS = 500;
/** How long Temporal may be unreachable before the readers get an error. */
const OUTAGE_MS = 120_000;

/**
 * Tells a host's readers when journals change. Each delegation has one long poll, however many follow it.
 * One for which the budget or the server has no poll left is checked by short polls instead.
 */
export class JournalFeeds {
  /** Previews have their own rate limit, so that they cannot delay the durable events. */
  readonly previewPolls = new ShortPolls();
  private readonly feeds = new Map<string, Feed>();
  private readonly shortPolls = new ShortPolls();

  constructor(
    private readonly client: Client,
    private readonly budget: PollBudget,
    private readonly hostClosed: AbortSignal,
  ) {}

  /**
   * Yields the journal as it is now, and again whenever it has changed. A slow reader gets only the latest.
   * It ends after the workflow has closed, when `signal` fires, or when the host closes. No scope is checked.
   */
  async *follow(workflowId: string, owner: PollOwner, signal?: AbortSignal): AsyncGenerator<Snapshot, void> {
    const signals = signal ? [signal, this.hostClosed] : [this.hostClosed];
    if (signals.some(({ aborted }) => aborted)) return;
    const running = this.feeds.get(workflowId);
    const feed = running ?? this.start(workflowId, owner);
    let resume = (): void => undefined;
    const wake = (): void => resume();
    // A reader that is not asking for more must also let go of the poll when its signal fires.
    const leave = (): void => {
      for (const each of signals) each.removeEventListener('abort', leave);
      feed.readers.delete(wake);
      if (feed.readers.size === 0) this.stop(feed);
      wake();
    };
    feed.readers.add(wake);
    for (const each of signals) each.addEventListener('abort', leave);

    try {
      // A feed that was already running may lag behind what this reader has seen or done.
      if (running) await this.refresh(feed);
      let seen: Snapshot | undefined;
      while (feed.readers.has(wake) && !seen?.closed) {
        const { latest } = feed.follower;
        if (latest && latest !== seen) yield (seen = latest);
        else if (feed.failure) throw feed.failure.error;
        else await new Promise<void>((resolve) => (resume = resolve));
      }
    } finally {
      leave();
    }
  }

  private start(workflowId: string, owner: PollOwner): Feed {
    const follower = new JournalFollower(this.client, workflowId);
    const feed: Feed = { workflowId, owner, follower, readers: new Set(), stopped: new AbortController() };
    setMaxListeners(0, feed.stopped.signal);
    this.feeds.set(workflowId, feed);
    void this.keepReading(feed)
      .catch((error: unknown) => (feed.failure = { error }))
      .finally(() => this.stop(feed));
    return feed;
  }

  private stop(feed: Feed): void {
    if (this.feeds.get(feed.workflowId) === feed) this.feeds.delete(feed.workflowId);
    feed.stopped.abort();
    wakeReaders(feed);
  }

  private async refresh(feed: Feed): Promise<void> {
    const { signal } = feed.stopped;
    await feed.follower.catchUp(signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    wakeReaders(feed);
  }

  private async keepReading(feed: Feed): Promise<void> {
    const { signal } = feed.stopped;
    let failingSince: number | undefined;
    while (!feed.follower.latest?.closed) {
      try {
        await this.readMore(feed);
        failingSince = undefined;
        wakeReaders(feed);
      } catch (error) {
        // A rate limit only delays the readers, so it does not count as an outage.
        failingSince = isLimitError(error) ? undefined : (failingSince ?? performance.now());
        const lasted = failingSince === undefined ? 0 : performance.now() - failingSince;
        if (!(error instanceof DelegateError && error.retryable) || lasted > OUTAGE_MS) throw error;
        await sleep(PAUSE_MS * (1 + Math.random()), undefined, { signal });
      }
    }
  }

  private async readMore({ follower, owner, stopped: { signal } }: Feed): Promise<void> {
    if (!follower.latest) return follower.catchUp(signal);
    const polling = this.budget.tryPoll(owner, () => follower.poll(signal));
    if (!polling) return this.shortPolls.after(PAUSE_MS, signal, () => follower.catchUp(signal));
    return polling.catch((error: unknown) => {
      if (!isLimitError(error)) throw error;
      this.budget.pause();
    });
  }
}

function wakeReaders({ readers }: Feed): void {
  for (const wake of readers) wake();
}
