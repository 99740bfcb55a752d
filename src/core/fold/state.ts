/** Small questions about a journal, which the workflow and the folds both ask. */
import type { Failure } from '../errors.js';
import type { Usage } from '../public-data.js';
import { all, first, type Journal, last } from '../stored/journal.js';
import type { Refused } from '../stored/request.js';
import type { WorkspaceRef } from '../stored/workspace.js';
import { sumUsage } from '../usage.js';
import { mayHaveRun, toCalls } from './calls.js';

export interface Ending {
  at: string;
  failure: Failure | null;
}

export function refusedOf(journal: Journal): Refused | undefined {
  return first(journal, 'refused') ?? journal.request.refused;
}

export function endingOf(journal: Journal): Ending | undefined {
  const { refused, created_at } = journal.request;
  if (refused) return { at: created_at, failure: refused.refusal };
  const entry = first(journal, 'refused');
  return entry ? { at: entry.at, failure: entry.refusal } : last(journal, 'ended');
}

/** The agent that the delegation ran on, or was meant for. */
export function agentOf(journal: Journal): Refused['agent'] {
  return first(journal, 'resolved')?.agent ?? refusedOf(journal)?.agent;
}

export function isTainted(journal: Journal): boolean {
  const { tainted, continues } = journal.request;
  return (
    tainted ||
    continues?.tainted === true ||
    all(journal, 'steered').some((steer) => steer.tainted) ||
    all(journal, 'child_ended').some((child) => !child.first_party) ||
    toCalls(journal).some((call) => 'taints' in call.decision && call.decision.taints && mayHaveRun(call))
  );
}

/** A delegation that never ran holds nothing that a worker agent wrote. */
export function isFirstParty(journal: Journal): boolean {
  return !first(journal, 'resolved') || !isTainted(journal);
}

export function workspaceOf(journal: Journal): WorkspaceRef | null {
  const holder = last(journal, 'files_written') ?? first(journal, 'resolved') ?? journal.request.continues;
  return holder?.workspace ?? null;
}

export function ownUsage(journal: Journal): Usage {
  return sumUsage(all(journal, 'replied').map((reply) => reply.usage));
}
