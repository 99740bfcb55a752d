/**
 * A tree's place under its tenant's quota. The root takes it once, for the whole tree, so a tree never waits for
 * itself.
 *
 * A delegation is parked while it has nothing to do but wait for people, and all its children are parked. It tells
 * its parent, and a root gives up the place. Nothing in a parked delegation begins until its parent, or the
 * ledger, has let it go on. Its clock stays stopped until then.
 */
import { condition, defineSignal, getExternalWorkflowHandle, setHandler } from '@temporalio/workflow';
import type { Failure } from '../../core/errors.js';
import { isUnderQuota } from '../../core/fold/state.js';
import type { Spend } from '../../core/stored/quota.js';
import { showAsRunning } from '../resolve.js';
import type { Run } from '../run.js';
import type { LedgerLink } from './ledger-link.js';

/** What a root's place needs of the tree's budget. */
interface Account {
  link: LedgerLink;
  spent(): Spend;
  /** Runs `work` once every lease in the tree is back, so that `spent` is whole. */
  withoutLeases(work: () => Promise<unknown>): Promise<unknown>;
}

const parkSignal = defineSignal<[child: string]>('park');
const unparkSignal = defineSignal<[child: string]>('unpark');
const goOnSignal = defineSignal('go-on');

export class Place {
  /** Only an attended tree ever waits for a person. */
  private readonly mayPark: boolean;
  /** The pieces of work under way. The delegation's own loop is one, and so is each child. */
  private busy = 1;
  private readonly children = new Set<string>();
  private readonly parkedChildren = new Set<string>();
  private isParked = false;
  private mayGoOn = false;

  constructor(
    private readonly run: Run,
    private readonly account: Account | undefined,
  ) {
    this.mayPark = run.journal.request.attended !== undefined && isUnderQuota(run.journal);
    if (!this.mayPark) return;
    setHandler(parkSignal, (child) => {
      if (this.children.has(child)) this.parkedChildren.add(child);
    });
    setHandler(unparkSignal, (child) => this.unparkChild(child), { unfinishedPolicy: 'ABANDON' });
    setHandler(goOnSignal, () => void (this.mayGoOn = true));
    this.parkWhenIdle().catch((error: unknown) => {
      // After a cancel no more work begins, so no place is needed.
      if (!run.journal.cancel_requested) throw error;
    });
  }

  /** Waits for the first place, if the ledger did not give one at once. Returns why there will be none. */
  async take(): Promise<Failure | undefined> {
    const { run, account } = this;
    if (!account || run.resolved.ticket?.lease) return undefined;
    run.show();
    const resume = run.clock.stop();
    const refusal = await account.link.start().finally(resume);
    if (refusal) return refusal;
    await run.note('admitted', { type: 'admitted', format: 2 });
    showAsRunning(run);
    return undefined;
  }

  /** Returns when the tree holds its place. */
  async hold(): Promise<void> {
    if (this.isParked) await condition(() => !this.isParked);
    if (!this.account?.link.noticesReset(this.account.spent())) return;
    const resume = this.run.clock.stop();
    await this.regain().finally(resume);
  }

  /** Runs work that needs the place. After a cancel it is run at once, to record what will not be done. */
  working<Result>(work: () => Promise<Result>): Promise<Result> {
    if (!this.mayPark) return work();
    this.busy += 1;
    const begun = this.isParked ? condition(() => !this.isParked).then(work, work) : work();
    return begun.finally(() => (this.busy -= 1));
  }

  /** For a piece of work that only waits for what it has set off. */
  waiting(rest: Promise<void>): Promise<void> {
    if (!this.mayPark) return rest;
    this.busy -= 1;
    return rest.finally(() => (this.busy += 1));
  }

  /** Runs a child workflow, which counts as work unless it is parked. */
  withChild(child: string, execute: () => Promise<void>): Promise<void> {
    if (!this.mayPark) return execute();
    this.children.add(child);
    return execute().finally(() => {
      this.children.delete(child);
      this.parkedChildren.delete(child);
    });
  }

  private async parkWhenIdle(): Promise<void> {
    const isIdle = (): boolean => this.busy <= this.parkedChildren.size;
    for (;;) {
      await condition(isIdle);
      if (!isIdle()) continue;
      this.isParked = true;
      const resume = this.run.clock.stop();
      await this.giveUp();
      await condition(() => !isIdle());
      await this.regain();
      resume();
      this.isParked = false;
    }
  }

  private giveUp(): Promise<unknown> {
    const { account } = this;
    return account
      ? account.withoutLeases(() => account.link.leave(account.spent()))
      : this.tellParent(parkSignal);
  }

  private async regain(): Promise<void> {
    const { run, account } = this;
    await run.note('queued', { type: 'queued', format: 2 });
    run.show();
    if (account) await account.withoutLeases(() => account.link.ask('return', account.spent()));
    else {
      this.mayGoOn = false;
      await this.tellParent(unparkSignal);
      await condition(() => this.mayGoOn);
    }
    await run.note('admitted', { type: 'admitted', format: 2 });
    run.show();
  }

  private async unparkChild(child: string): Promise<void> {
    this.parkedChildren.delete(child);
    try {
      await condition(() => !this.isParked);
      await getExternalWorkflowHandle(child).signal(goOnSignal);
    } catch {
      // The child has closed, or it is being cancelled with us. Either way nobody waits for the answer.
    }
  }

  private async tellParent(signal: typeof parkSignal): Promise<void> {
    const { delegation_id, request } = this.run.journal;
    if (!request.parent) return;
    await getExternalWorkflowHandle(request.parent.delegation_id)
      .signal(signal, delegation_id)
      .catch(() => {
        // The parent has closed, and its request to cancel is on the way.
      });
  }
}
