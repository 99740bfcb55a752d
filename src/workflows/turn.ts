import type { Failure } from '../core/errors.js';
import { isRetrying } from '../core/fold/transcript.js';
import type { EntryOf, Journal } from '../core/journal.js';
import { OUT_OF_TIME, OUT_OF_TOKENS, outOfSteps } from '../core/verdict.js';
import { throwIfCancelled } from './close.js';
import type { Run } from './run.js';
import { TreeBudget } from './tree-budget.js';

const HISTORY_FULL: Failure = {
  error_code: 'budget_exceeded',
  error: 'The run has grown as large as Temporal can hold. The work so far is kept; split the task.',
};

/** A run whose agent is resolved: where it stands against its limits. */
export class Turn {
  readonly journal: Journal;
  readonly budget: TreeBudget;
  /** The model call under way or last made, from 1. */
  step = 0;

  constructor(
    readonly run: Run,
    readonly resolved: EntryOf<'resolved'>,
  ) {
    this.journal = run.journal;
    this.budget = new TreeBudget(run.journal, resolved);
  }

  /** Admits the next model call and shows it the waiting steers, or gives the limit that forbids it. */
  async beginStep(): Promise<{ tokens: number } | Failure> {
    const { agent, deadline } = this.resolved;
    throwIfCancelled();
    if (Date.now() >= Date.parse(deadline)) return OUT_OF_TIME;
    if (this.budget.historyIsFull()) return HISTORY_FULL;
    const { tokens } = await this.budget.draw(0);
    if (tokens <= 0) return OUT_OF_TOKENS;

    const retrying = isRetrying(this.journal) && this.run.steers.length === 0;
    if (this.step >= agent.limits.max_turns && !retrying) return outOfSteps(agent.limits.max_turns);
    this.step += 1;
    await this.run.takeSteers();
    this.run.show();
    return { tokens };
  }
}
