import { CancellationScope, sleep } from '@temporalio/workflow';
import { checkIntervalMs, toCheck } from '../../core/quota/checks.js';
import { endOf } from '../../core/quota/day.js';
import type { Ledger } from '../../core/quota/ledger.js';
import { activityIn } from '../activities.js';
import type { Inbox } from './ledger-inbox.js';

/**
 * Runs the ledger's periodic checks. It also wakes the main loop when a decision or a check is due, when a check
 * has finished, and at the end of the day.
 */
export class Checker {
  private isChecking = false;
  private turn = 0;
  private lastCheckAt = Date.now();
  private readonly alarms = new Set<number>();

  constructor(
    private readonly ledger: Ledger,
    private readonly inbox: Inbox,
  ) {}

  checkIfDue(): void {
    if (this.ledger.decideAt !== undefined) this.wakeAt(this.ledger.decideAt);
    if (this.isChecking) return;
    const { accounts, day } = this.ledger.state;
    const now = Date.now();
    const due = this.lastCheckAt + checkIntervalMs(accounts, this.lastCheckAt - this.inbox.lastMessageAt);
    if (accounts.length === 0) this.wakeAt(endOf(day));
    else if (this.ledger.needsCheck || now >= due) void CancellationScope.nonCancellable(() => this.check());
    else this.wakeAt(Math.min(due, endOf(day)));
  }

  private async check(): Promise<void> {
    const { ledger, inbox } = this;
    const [began, quotasHeard] = [Date.now(), inbox.quotasHeard];
    const checkLedger = activityIn(2, 'checkLedger', {
      summary: 'look for ended runs and a changed quota',
      startToCloseTimeout: '15 seconds',
      retry: { initialInterval: '250 ms', maximumInterval: '5 seconds' },
    });
    this.isChecking = true;
    const { ended, quota } = await checkLedger(toCheck(ledger.state.accounts, this.turn++));
    // If a request brought a quota during the check, that one may be newer, so it is kept.
    ledger.checked({ ended, ...(quotasHeard === inbox.quotasHeard && { quota }) }, began);
    this.isChecking = false;
    this.lastCheckAt = Date.now();
    inbox.hasNews = true;
  }

  /** A timer is never cancelled, because that would add two events to history for each message. */
  private wakeAt(time: number): void {
    if ([...this.alarms].some((alarm) => alarm <= time)) return;
    this.alarms.add(time);
    void CancellationScope.nonCancellable(() => sleep(Math.max(time - Date.now(), 1))).then(() => {
      this.alarms.delete(time);
      this.inbox.hasNews = true;
    });
  }
}
