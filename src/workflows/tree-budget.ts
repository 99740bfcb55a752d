import {
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  setHandler,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import { ownUsage } from '../core/fold/state.js';
import { all, type EntryOf, type Journal } from '../core/stored/journal.js';
import { sumUsage, tokensOf } from '../core/usage.js';

export interface Allowance {
  /** What is left under the tightest budget from here to the root. */
  tokens: number;
  /** How many of the children asked for may start. */
  children: number;
}

interface Draw {
  from: string;
  serial: number;
  /** By the sender and all below it, so far. */
  spent: number;
  children: number;
}

const drawSignal = defineSignal<[Draw]>('draw');
const allowSignal = defineSignal<[Allowance & { serial: number }]>('allow');
const NOTHING: Allowance = { tokens: 0, children: 0 };

/**
 * One budget for a whole tree. Before each model call a child tells its parent what it has spent and
 * asks what is left; the question climbs to the root, which also counts the tree's delegations. So each
 * child has at most one model call that the root does not know of. A lone delegation sends nothing.
 */
export class TreeBudget {
  private readonly spentByChild = new Map<string, number>();
  private readonly answers = new Map<number, Allowance>();
  private serial = 0;
  private treeSize = 1;

  constructor(
    private readonly journal: Journal,
    private readonly resolved: EntryOf<'resolved'>,
  ) {
    setHandler(allowSignal, ({ serial, ...allowance }) => void this.answers.set(serial, allowance));
    setHandler(drawSignal, (draw) => this.answer(draw), {
      unfinishedPolicy: 'ABANDON',
    });
  }

  async draw(children: number): Promise<Allowance> {
    const { limits } = this.resolved.agent;
    if (this.historyIsFull()) return NOTHING;
    const spent = this.spent();
    const tokens = limits.token_budget - spent;
    const parent = this.journal.request.parent?.delegation_id;
    if (parent === undefined) {
      const admitted = Math.min(children, limits.max_delegations_per_tree - this.treeSize);
      this.treeSize += admitted;
      return { tokens, children: admitted };
    }
    const above = await this.ask(parent, spent, children);
    return { ...above, tokens: Math.min(tokens, above.tokens) };
  }

  historyIsFull(): boolean {
    const { history_bytes, history_events } = this.resolved.agent.limits;
    const { historySize, historyLength } = workflowInfo();
    return historySize > history_bytes || historyLength > history_events;
  }

  private spent(): number {
    for (const { delegation_id, usage_by_model } of all(this.journal, 'child_ended')) {
      this.spentByChild.set(delegation_id, tokensOf(sumUsage(Object.values(usage_by_model))));
    }
    return [...this.spentByChild.values()].reduce(
      (sum, spent) => sum + spent,
      tokensOf(ownUsage(this.journal)),
    );
  }

  private async ask(parent: string, spent: number, children: number): Promise<Allowance> {
    const serial = ++this.serial;
    try {
      const from = this.journal.delegation_id;
      await getExternalWorkflowHandle(parent).signal(drawSignal, { from, serial, spent, children });
    } catch (error) {
      if (isCancellation(error)) throw error;
      // The parent has closed, so its request to cancel is on the way, and will cut this sleep short.
      await sleep('1 minute');
      return NOTHING;
    }
    await condition(() => this.answers.has(serial));
    return this.answers.get(serial) ?? NOTHING;
  }

  private async answer({ from, serial, spent, children }: Draw): Promise<void> {
    this.spentByChild.set(from, spent);
    try {
      await getExternalWorkflowHandle(from).signal(allowSignal, { serial, ...(await this.draw(children)) });
    } catch {
      // The child has closed, or it is being cancelled with us. Either way nobody waits for the answer.
    }
  }
}
