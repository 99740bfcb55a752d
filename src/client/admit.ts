import { findAgent, unknownTarget, usableBy } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import type { Ask, Refused } from '../core/stored/request.js';
import type { Roster } from '../core/stored/roster.js';
import type { Seed } from '../core/stored/workspace.js';
import { storeOf } from '../store/owned-store.js';
import type { Caller } from './caller.js';
import { type Inheritance, inherit } from './inherit.js';

export interface Application {
  ask: Ask;
  continues: string | undefined;
  workspace: string | undefined;
  againstRoster: boolean;
}

export interface Admission {
  refused?: Refused;
  seed?: Seed;
  inheritance?: Inheritance;
}

/** The roster, cut down to the agents that this caller may use. */
export async function callerRoster(
  { rosters, scope }: Caller,
  age: 'fresh' | 'recent',
): Promise<Roster | undefined> {
  const roster = await rosters[age]();
  return roster && { ...roster, agents: usableBy(roster.agents, scope.agentId) };
}

/**
 * What the host can settle before the start. Files go last, so that a refusal uploads nothing. A plain call
 * needs no roster and costs no extra round trip: the worker, which has the last word anyway, checks it.
 */
export async function admit(caller: Caller, application: Application): Promise<Admission> {
  // A refusal is final, so it never rests on a roster that a deploy may just have replaced.
  const admission = await check(caller, application, 'recent');
  return admission.refused ? check(caller, application, 'fresh') : admission;
}

async function check(caller: Caller, application: Application, age: 'fresh' | 'recent'): Promise<Admission> {
  const { ask, continues, workspace, againstRoster } = application;
  const share =
    ask.share_in && workspace !== undefined ? { root: workspace, paths: ask.share_in } : undefined;
  const roster = (share ?? ask.result_schema ?? againstRoster) ? await callerRoster(caller, age) : undefined;
  const agent = roster && findAgent(roster.agents, ask.target_agent_id);
  if (roster && !agent) return { refused: { refusal: unknownTarget(ask.target_agent_id, roster.agents) } };

  const refuse = (refusal: Refusal): Admission => {
    if (!agent || refusal.error_code === 'malformed_call') return { refused: { refusal } };
    return {
      refused: { refusal, agent: { name: agent.name, provider: agent.provider, model: agent.model } },
    };
  };
  if (ask.result_schema) {
    const { refuseSchema } = await import('../json-schema/refuse-schema.js');
    const refusal = refuseSchema(ask.result_schema);
    if (refusal) return refuse(refusal);
  }

  const inheritance =
    continues === undefined ? undefined : await inherit(caller, continues, ask.target_agent_id);
  if (inheritance && 'error_code' in inheritance) return refuse(inheritance);
  if (!share) return { inheritance };

  const [{ shareFiles }, { openCeiling }] = await Promise.all([
    import('../files/share.js'),
    import('../files/ceiling.js'),
  ]);
  // Until a worker has published a ceiling only the fixed limits apply here. The worker checks again.
  const ceiling = agent ? agent.share_in : openCeiling();
  const seed = await shareFiles({
    ...share,
    ceiling,
    store: storeOf(await caller.store(), caller.keys),
  });
  return 'error_code' in seed ? refuse(seed) : { seed, inheritance };
}
