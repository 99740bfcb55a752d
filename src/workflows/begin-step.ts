import { OUT_OF_TIME, OUT_OF_TOKENS, outOfSteps } from '../core/decisions/verdict.js';
import type { Failure } from '../core/errors.js';
import { isRetrying } from '../core/fold/transcript.js';
import { throwIfCancelled } from './cancellation.js';
import type { Run } from './run.js';
import type { TreeBudget } from './tree-budget.js';

const HISTORY_FULL: Failure = {
  error_code: 'budget_exceeded',
  error: 'The run has grown as large as Temporal can hold. The work so far is kept; split the task.',
};

/** Admits the next model call and shows it the waiting steers, or returns the limit that forbids it. */
export async function beginStep(run: Run, budget: TreeBudget): Promise<{ tokens: number } | Failure> {
  const { agent, deadline } = run.resolved;
  throwIfCancelled();
  if (Date.now() >= Date.parse(deadline)) return OUT_OF_TIME;
  if (budget.historyIsFull()) return HISTORY_FULL;
  const { tokens } = await budget.draw(0);
  if (tokens <= 0) return OUT_OF_TOKENS;

  const retrying = isRetrying(run.journal) && run.steers.length === 0;
  if (run.step >= agent.limits.max_turns && !retrying) return outOfSteps(agent.limits.max_turns);
  run.step += 1;
  await run.takeSteers();
  run.show();
  return { tokens };
}
