import type { ScopeKeys } from '../core/stored/request.js';

/** Whose long poll it is. */
export type PollOwner = Pick<ScopeKeys, 'tenant' | 'chat'>;

/** A fifth of the 1,200 long polls on history that Temporal allows a namespace by default. */
const POLLS = 240;
const PAUSE_MS = 10_000;

/**
 * The long polls that one host may hold. A chat gets another only while it holds fewer than are still free,
 * and a tenant while it holds fewer than three times that. So a chat can take half and a tenant three
 * quarters, and some are left for a newcomer. Shares even out, because each poll is asked for anew.
 */
export class PollBudget {
  private readonly held = new Map<string, number>();
  private pausedUntil = 0;

  constructor(private free = POLLS) {}

  /** Starts `poll` if the owner may hold another. Otherwise it gives `undefined`: ask without blocking instead. */
  tryPoll<Result>(owner: PollOwner, poll: () => Promise<Result>): Promise<Result> | undefined {
    const [chat, tenant] = [this.held.get(owner.chat) ?? 0, this.held.get(owner.tenant) ?? 0];
    if (chat >= this.free || tenant >= 3 * this.free || performance.now() < this.pausedUntil) {
      return undefined;
    }
    this.count(owner, 1);
    return poll().finally(() => this.count(owner, -1));
  }

  /** Call it when the server refuses a poll: other hosts have used up the namespace's, so none is made for a while. */
  pause(): void {
    this.pausedUntil = performance.now() + PAUSE_MS;
  }

  private count({ tenant, chat }: PollOwner, change: number): void {
    this.free -= change;
    for (const key of [tenant, chat]) {
      const held = (this.held.get(key) ?? 0) + change;
      if (held === 0) this.held.delete(key);
      else this.held.set(key, held);
    }
  }
}
