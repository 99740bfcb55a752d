import { findAgent, unknownTarget, usableBy } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import type { Ask, Refused } from '../core/stored/request.js';
import type { Roster } from '../core/stored/roster.js';
import type { Seed } from '../core/stored/workspace.js';
import { storeOf } from '../store/owned-store.js';
import type { Caller } from './caller.js';
import type { Inheritance } from './inherit.js';

export interface AdmissionInput {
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
 * Runs the checks that the host can make before the start. Files are uploaded last, so that a refused call uploads
 * nothing. A call with no files and no schema skips the roster to save a round trip, because the worker checks every
 * call anyway.
 */
export async function admit(caller: Caller, input: AdmissionInput): Promise<Admission> {
  // A refusal is final, so it is confirmed with a fresh roster, in case a deploy has just replaced the cached one.
  const admission = await check(caller, input, 'recent');
  return admission.refused ? check(caller, input, 'fresh') : admission;
}

async function check(caller: Caller, input: AdmissionInput, age: 'fresh' | 'recent'): Promise<Admission> {
  const { ask, continues, workspace, againstRoster } = input;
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
    continues === undefined
      ? undefined
      : await (await import('./inherit.js')).inherit(caller, continues, ask.target_agent_id);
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
