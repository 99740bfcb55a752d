import type { Failure } from '../core/errors.js';
import type { Closing } from '../core/fold/closing.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { beginStep } from './begin-step.js';
import { callModel } from './call-model.js';
import { close, failureOf } from './close.js';
import { startDelivery } from './delivery.js';
import { resolve } from './resolve.js';
import { runCalls } from './run-calls.js';
import { Run } from './run.js';
import { TreeBudget } from './tree-budget.js';

/** One delegation, from its request to its outcome. The workflow's ID is the delegation's UUID. */
export async function delegation(request: DelegationRequest): Promise<Closing> {
  const run = new Run(request);
  await startDelivery(request);
  const failure = await work(run).catch(failureOf);
  return close(run, failure);
}

/** The worker agent's loop. Returns why it failed, or nothing once there is an answer. */
async function work(run: Run): Promise<Failure | undefined> {
  const refused = await resolve(run);
  if (refused) return refused.refusal;
  const budget = new TreeBudget(run);
  const overQuota = await budget.place.take();
  if (overQuota) return overQuota;

  for (;;) {
    const allowance = await beginStep(run, budget);
    if ('error_code' in allowance) return allowance;

    const reply = await callModel(run, allowance);
    if (!reply) continue;
    switch (reply.verdict.kind) {
      case 'calls':
        await runCalls(run, budget, reply, reply.verdict.decisions);
        break;
      case 'answer':
        // Temporal refuses to close a workflow that has an unread signal, so a late steer is not lost.
        if (run.steers.length === 0) return undefined;
        break;
      case 'retry':
      case 'discarded':
        break;
      case 'failed':
        return reply.verdict.failure;
    }
  }
}
