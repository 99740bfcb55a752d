import { sleep } from '@temporalio/workflow';
import { hasPrice } from '../core/cost.js';
import {
  noPrice,
  OUT_OF_MONEY,
  OUT_OF_TIME,
  OUT_OF_TOKENS,
  outOfSteps,
  providerKeptFailing,
} from '../core/decisions/failures.js';
import type { Failure } from '../core/errors.js';
import { discardedAttempt, isModelRound, isRetryingSchema } from '../core/fold/state.js';
import { FIRST_FORMAT } from '../core/stored/format.js';
import { throwIfCancelled } from './cancellation.js';
import type { Run } from './run.js';
import { type Allowance, historyIsFull, type TreeBudget } from './tree-budget.js';

const HISTORY_FULL: Failure = {
  error_code: 'budget_exceeded',
  error: 'The run has grown as large as Temporal can hold. The work so far is kept; split the task.',
};
const HISTORY_FULL_ABOVE: Failure = {
  error_code: 'budget_exceeded',
  error:
    'A delegation above this one has grown as large as Temporal can hold. The work so far is kept; split the task.',
};
/** This can happen only when a quota in dollars is added while a tree is running. */
const COST_UNKNOWN: Failure = {
  error_code: 'not_configured',
  error:
    'A limit in dollars now applies, but a child has used a model with no price. Give its price under modelInfo in the configuration, then continue the delegation.',
};

/** Checks the limits before a model call and journals the waiting steers. Returns a failure if a limit is reached. */
export async function beginStep(run: Run, budget: TreeBudget): Promise<Allowance | Failure> {
  const { max_turns } = run.resolved.agent.limits;
  const timeLeft = (): number => Date.parse(run.deadline) - Date.now();
  const discarded = run.format > FIRST_FORMAT ? discardedAttempt(run.journal)?.verdict : undefined;
  throwIfCancelled();
  await budget.place.hold();
  if (discarded && discarded.wait_ms > 0) await sleep(Math.max(Math.min(discarded.wait_ms, timeLeft()), 1));

  if (timeLeft() <= 0) return discarded ? providerKeptFailing(discarded.failed_attempts.cause) : OUT_OF_TIME;
  if (historyIsFull(run)) return HISTORY_FULL;
  const allowance = await budget.draw(0);
  const forbidden = whyForbidden(run, allowance);
  if (forbidden) return forbidden;

  if (discarded ?? run.journal.entries.findLast(isModelRound)?.type === 'compacted') {
    run.round += 1;
  } else {
    const retrying = isRetryingSchema(run.journal) && run.steers.length === 0;
    if (run.step >= max_turns && !retrying) return outOfSteps(max_turns);
    run.step += 1;
    run.round = 1;
  }
  await run.takeSteers();
  run.show();
  return allowance;
}

function whyForbidden({ resolved, totals }: Run, allowance: Allowance): Failure | undefined {
  const { tokens, usd = Infinity, counts_cost, refusal, history_full } = allowance;
  if (refusal) return refusal;
  if (tokens <= 0) return history_full ? HISTORY_FULL_ABOVE : OUT_OF_TOKENS;
  if (!counts_cost) return undefined;
  if (!hasPrice(resolved.agent.model_info)) return noPrice(resolved.agent);
  if (totals.now().cost_usd === null) return COST_UNKNOWN;
  return usd <= 0 ? OUT_OF_MONEY : undefined;
}
