/**
 * One token budget for a whole tree. A child tells its parent what it has spent and asks what is left. The
 * question climbs to the root, which also counts the tree's delegations. A lone delegation sends nothing.
 *
 * Asking at every step would fill the root's history, so an answer comes with a lease: tokens that the child
 * may spend without asking again. Before a parent says that nothing is left, it recalls its leases. So no
 * child stops while a sibling's lease lies unused, and each overshoots the budget by at most one model call.
 */
import {
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  patched,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { ChildLedger } from '../core/decisions/child-ledger.js';
import { tokensOf } from '../core/usage.js';
import type { Run } from './run.js';

export interface Allowance {
  /** What is left under the tightest budget from here to the root. */
  tokens: number;
  usd?: number;
  /** How many of the children asked for may start. */
  children: number;
  /** How many of `tokens` may be spent without asking again. */
  lease?: number;
  /** Set when nothing is allowed because a workflow's history is full. */
  history_full?: true;
}

interface Draw {
  from: string;
  serial: number;
  /** By the sender and all below it, so far. */
  spent: number;
  /** A draw for no children gives back the sender's lease. */
  children: number;
  wants_lease?: boolean;
}

const drawSignal = defineSignal<[Draw]>('draw');
const allowSignal = defineSignal<[Allowance & { serial: number }]>('allow');
const recallSignal = defineSignal('recall');
const HISTORY_FULL: Allowance = { tokens: 0, children: 0, history_full: true };

export function historyIsFull({ resolved }: Run): boolean {
  const { history_bytes, history_events } = resolved.agent.limits;
  const { historySize, historyLength } = workflowInfo();
  return historySize > history_bytes || historyLength > history_events;
}

export class TreeBudget {
  private readonly ledger: ChildLedger;
  private readonly parent: string | undefined;
  private readonly answers = new Map<number, Allowance>();
  private serial = 0;
  private treeSize = 1;
  /** How many children the last reply started. */
  private width = 1;
  /** False in a run that release 0.1 began, which asks at every step. */
  private usesLeases = false;
  /** The parent's last answer, as totals that this delegation's spending may reach. */
  private granted = { leasedUpTo: 0, allowedUpTo: 0 };
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly run: Run) {
    this.ledger = new ChildLedger(run.endedChildren);
    this.parent = run.journal.request.parent?.delegation_id;
    setHandler(allowSignal, ({ serial, ...allowance }) => void this.answers.set(serial, allowance));
    setHandler(drawSignal, (draw) => this.answer(draw), { unfinishedPolicy: 'ABANDON' });
    setHandler(recallSignal, () => this.returnLease(), { unfinishedPolicy: 'ABANDON' });
  }

  /** Asks for tokens for the next model call, or with `children` for that many places in the tree. */
  draw(children: number): Promise<Allowance> {
    if (children > 0) this.width = children;
    if (this.parent !== undefined) this.usesLeases ||= patched('leases');
    return this.usesLeases && children === 0
      ? this.inOrder(() => this.drawLeased({ wantsLease: true }))
      : this.drawExact(children);
  }

  /** For a child that has closed. If its report failed, a recall would otherwise wait for it for ever. */
  freeLease(child: string): void {
    this.ledger.free(child);
  }

  private async answer({ from, serial, spent, children, wants_lease = false }: Draw): Promise<void> {
    this.ledger.report(from, spent, { keepsLease: children > 0 });
    if (wants_lease) this.usesLeases ||= patched('leases');
    const drawAndLease = async (): Promise<Allowance> => {
      const allowance = await this.drawLeased({ wantsLease: wants_lease });
      // Half stays behind, so that a sibling seldom has to wait for a recall.
      const share = Math.floor(this.unleased() / (2 * this.width));
      const lease = wants_lease && allowance.tokens > 0 ? Math.max(share, 0) : 0;
      this.ledger.lease(from, lease);
      return { ...allowance, lease };
    };
    try {
      const allowance =
        this.usesLeases && children === 0 ? this.inOrder(drawAndLease) : this.drawExact(children);
      await getExternalWorkflowHandle(from).signal(allowSignal, { ...(await allowance), serial });
    } catch {
      // The child has closed, or it is being cancelled with us. Either way nobody waits for the answer.
    }
  }

  private async drawLeased(options: { wantsLease: boolean }): Promise<Allowance> {
    if (this.unleased() <= 0) await this.recallLeases();
    else if (this.parent !== undefined) {
      return { tokens: Math.min(this.budget(), this.granted.allowedUpTo) - this.spent(), children: 0 };
    }
    return this.drawExact(0, options);
  }

  private async drawExact(children: number, { wantsLease = false } = {}): Promise<Allowance> {
    if (historyIsFull(this.run)) return HISTORY_FULL;
    const spent = this.spent();
    const tokens = this.budget() - spent;
    if (this.parent === undefined) {
      const admitted = Math.min(
        children,
        this.run.resolved.agent.limits.max_delegations_per_tree - this.treeSize,
      );
      this.treeSize += admitted;
      return { tokens, children: admitted };
    }
    const above = await this.ask(this.parent, { spent, children, wants_lease: wantsLease });
    return { ...above, tokens: Math.min(tokens, above.tokens) };
  }

  private async ask(parent: string, draw: Omit<Draw, 'from' | 'serial'>): Promise<Allowance> {
    const serial = ++this.serial;
    if (draw.children === 0) this.granted = { leasedUpTo: 0, allowedUpTo: 0 };
    try {
      const from = this.run.journal.delegation_id;
      await getExternalWorkflowHandle(parent).signal(drawSignal, { from, serial, ...draw });
    } catch (error) {
      if (isCancellation(error)) throw error;
      // If the parent has closed, its request to cancel is on the way and will cut this sleep short.
      // Otherwise it has had as many signals as Temporal allows.
      await sleep('1 minute');
      return HISTORY_FULL;
    }
    await condition(() => this.answers.has(serial));
    const { lease, ...answer } = this.answers.get(serial) ?? HISTORY_FULL;
    this.answers.delete(serial);
    if (lease) this.granted = { leasedUpTo: draw.spent + lease, allowedUpTo: draw.spent + answer.tokens };
    return answer;
  }

  /** Returns when every child has given back its lease, or has ended. */
  private async recallLeases(): Promise<void> {
    const recall = (child: string) => getExternalWorkflowHandle(child).signal(recallSignal);
    await Promise.allSettled(this.ledger.leaseholders().map(recall));
    await condition(() => this.ledger.leaseholders().length === 0);
  }

  private async returnLease(): Promise<void> {
    await this.inOrder(async () => {
      if (this.parent === undefined || this.granted.leasedUpTo === 0) return;
      await this.recallLeases();
      await this.ask(this.parent, { spent: this.spent(), children: 0 });
    }).catch(() => {
      // This delegation is being cancelled, and its ending frees the lease.
    });
  }

  /** One draw for tokens at a time, so that a delegation holds at most one lease. */
  private inOrder<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.queue.then(work, work);
    this.queue = result;
    return result;
  }

  private budget(): number {
    return this.run.resolved.agent.limits.token_budget;
  }

  private spent(): number {
    return tokensOf(this.run.totals.now().usage) + this.ledger.spent();
  }

  /** What may still be spent or leased here without asking the parent. */
  private unleased(): number {
    const limit =
      this.parent === undefined ? this.budget() : Math.min(this.budget(), this.granted.leasedUpTo);
    return limit - this.spent() - this.ledger.leased();
  }
}
