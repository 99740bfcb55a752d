/** Small questions about a journal, which the workflow and the folds both ask. */
import type { Failure } from '../errors.js';
import { all, type Entry, first, type Journal, last } from '../journal.js';
import type { Refused } from '../request.js';
import type { Usage } from '../schemas.js';
import { sumUsage } from '../usage.js';
import type { WorkspaceRef } from '../workspace.js';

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

/** A tainting call counts from its decision, since a terminated run's history may hold nothing later. */
export function isTainted({ request, entries }: Journal): boolean {
  return request.tainted || request.continues?.tainted === true || entries.some(taints);
}

function taints(entry: Entry): boolean {
  switch (entry.type) {
    case 'replied':
      return (
        entry.verdict.kind === 'calls' && entry.verdict.decisions.some((it) => 'taints' in it && it.taints)
      );
    case 'steered':
      return entry.tainted;
    case 'child_ended':
      return !entry.first_party;
    default:
      return false;
  }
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
