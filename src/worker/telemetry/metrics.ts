import type { MetricMeter } from '@temporalio/common';
import { type Observer, secondsOf } from './observer.js';

const DELEGATION_SECONDS = 'delegate_delegation_duration_seconds';
const MODEL_CALL_SECONDS = 'delegate_model_call_duration_seconds';

export const BUCKETS = {
  [DELEGATION_SECONDS]: [1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 21_600, 86_400],
  [MODEL_CALL_SECONDS]: [0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320],
};

const TOKEN_TYPES = ['input', 'output', 'cache_read', 'cache_write', 'reasoning'] as const;

/** Every label's value comes from the configuration or from a fixed set, so the series are bounded. */
export function metrics(meter: MetricMeter): Observer {
  const counter = (name: string, help: string) =>
    meter.createCounter(`delegate_${name}_total`, undefined, help);
  const histogram = (name: string, help: string) => meter.createHistogram(name, 'float', undefined, help);
  const delegations = counter('delegations', 'Delegations that have ended');
  const delegationSeconds = histogram(DELEGATION_SECONDS, 'From the delegate call to the ending');
  const modelCalls = counter('model_calls', 'Attempts at a model call');
  const modelCallSeconds = histogram(MODEL_CALL_SECONDS, 'How long an attempt at a model call took');
  const faults = counter('provider_faults', 'Attempts that the provider failed or refused');
  const tokens = counter('tokens', 'Tokens; input includes cached ones, and output includes reasoning');
  // Temporal's counters take only whole numbers.
  const cost = counter(
    'cost_microusd',
    'Cost of model calls that have a price, in millionths of a US dollar',
  );
  const toolCalls = counter('tool_calls', 'Tool calls that a model made');

  return {
    modelCalled({ agentName: agent }, { agent: { provider, model }, outcome, seconds, fault, reply }) {
      modelCalls.add(1, { agent, provider, model, outcome });
      modelCallSeconds.record(seconds, { provider, model, outcome });
      if (fault) faults.add(1, { provider, model, retried: String(fault.retried) });
      if (!reply) return;
      if (reply.cost_usd) cost.add(Math.round(reply.cost_usd * 1e6), { agent, provider, model });
      for (const type of TOKEN_TYPES) {
        tokens.add(reply.usage[`${type}_tokens`], { agent, provider, model, type });
      }
    },
    toolCalled({ agentName: agent }, { tool, decision, outcome }) {
      toolCalls.add(1, { agent, tool, decision, outcome });
    },
    ended({ agentName: agent }, ending) {
      const { status, error_code } = ending;
      delegations.add(1, { agent, status, error_code: error_code ?? 'none' });
      delegationSeconds.record(secondsOf(ending), { agent, status });
    },
  };
}
