import { argumentsOf } from '../decisions/gate.js';
import type { Delegation, OpenRequest, Progress, Status, Usage } from '../public-data.js';
import { all, first, type Journal, last } from '../stored/journal.js';
import { textOf } from '../stored/message.js';
import { callsLabel } from '../text/ui-labels.js';
import { sumUsage } from '../usage.js';
import { type Call, isOpen, toCalls } from './calls.js';
import { toFileChanges } from './files.js';
import { openRequests, toRequests } from './requests.js';
import {
  agentOf,
  discardedAttempt,
  type Ending,
  endingOf,
  isFirstParty,
  isModelRound,
  isQueuedForQuota,
  isWaitingForPlace,
  ownUsage,
  treeCost,
} from './state.js';

const NO_WORKSPACE = 'share_in was ignored: the host has no workspace, so the agent was given no files.';
const MOST_WARNINGS = 20;

export function toDelegation(journal: Journal): Delegation {
  const { request } = journal;
  const ending = endingOf(journal);
  const allRequests = toRequests(journal);
  const calls = toCalls(journal, allRequests);
  const requests = openRequests(journal, allRequests);
  const verdict = last(journal, 'replied')?.verdict;
  const usage_by_model = usageByModel(journal, calls);
  return {
    delegation_id: journal.delegation_id,
    target_agent_id: agentOf(journal)?.name ?? request.target_agent_id,
    status: statusOf(journal, ending),
    created_at: request.created_at,
    completed_at: ending?.at ?? null,
    result: ending ? latestText(journal) : '',
    structured: ending?.failure === null && verdict?.kind === 'answer' ? verdict.structured : null,
    error_code: ending?.failure?.error_code ?? null,
    error: ending?.failure?.error ?? null,
    first_party: isFirstParty(journal, calls),
    usage: sumUsage(Object.values(usage_by_model)),
    usage_by_model,
    cost_usd: treeCost(journal),
    progress: toProgress(journal, calls, requests, ending),
    ...toFileChanges(journal),
    requests,
    cancel_requested: journal.cancel_requested,
    delivery: request.notify === undefined ? null : 'pending',
    parent_id: request.parent?.delegation_id ?? null,
    // A result with no report means that a cancel came before the child could start.
    children: calls.flatMap(({ child, report, result }) =>
      child && (report ?? !result) ? [child.delegation_id] : [],
    ),
    warnings: warningsOf(journal),
    metadata: request.metadata,
  };
}

/** A delegation as a worker puts it in a query answer or a closing event. */
export type StoredDelegation = Omit<Delegation, 'metadata'> & Partial<Pick<Delegation, 'metadata'>>;

/**
 * The tool of a 0.1 host shows its model every field that a worker sends. So metadata is left out unless it is
 * empty, and a reader that finds none takes it from the request.
 */
export function toStoredDelegation(journal: Journal): StoredDelegation {
  const { metadata, ...delegation } = toDelegation(journal);
  return Object.keys(metadata).length === 0 ? { ...delegation, metadata } : delegation;
}

/** Adds the fields that an older worker did not put in its query answer or its closing event. */
export function withNewerFields(
  delegation: Omit<StoredDelegation, 'deleted' | 'requests' | 'cost_usd'>,
): StoredDelegation {
  const calledModel = Object.keys(delegation.usage_by_model).length > 0;
  const progress = { ...delegation.progress, activity: delegation.progress.activity ?? null };
  return { deleted: [], requests: [], cost_usd: calledModel ? null : 0, ...delegation, progress };
}

export function isFinished({ status }: { status: Status }): boolean {
  return status !== 'queued' && status !== 'running';
}

function statusOf(journal: Journal, ending: Ending | undefined): Status {
  if (!ending) return first(journal, 'resolved') && !isQueuedForQuota(journal) ? 'running' : 'queued';
  if (!ending.failure) return 'completed';
  return ending.failure.error_code === 'cancelled' ? 'cancelled' : 'failed';
}

function latestText(journal: Journal): string {
  const reply = all(journal, 'replied').findLast(({ parts }) => textOf(parts).trim() !== '');
  return reply ? textOf(reply.parts) : '';
}

function usageByModel(journal: Journal, calls: Call[]): Record<string, Usage> {
  const agent = agentOf(journal);
  const totals = new Map<string, Usage>();
  if (agent && journal.entries.some(isModelRound)) {
    totals.set(`${agent.provider}/${agent.model}`, ownUsage(journal));
  }
  for (const [model, usage] of calls.flatMap(({ report }) => Object.entries(report?.usage_by_model ?? {}))) {
    const before = totals.get(model);
    totals.set(model, before ? sumUsage([before, usage]) : usage);
  }
  return Object.fromEntries(totals);
}

function warningsOf(journal: Journal): string[] {
  const { share_in, seed, parent, refused } = journal.request;
  const unshared = share_in?.length && !seed && !parent && !refused ? [NO_WORKSPACE] : [];
  const distinct = new Set([...unshared, ...journal.entries.flatMap((entry) => entry.warnings ?? [])]);
  return [...distinct].slice(0, MOST_WARNINGS);
}

function toProgress(
  journal: Journal,
  calls: Call[],
  requests: OpenRequest[],
  ending: Ending | undefined,
): Progress {
  const replies = all(journal, 'replied').filter((reply) => reply.finish_reason !== 'broken_off');
  const discarded = ending ? undefined : discardedAttempt(journal);
  const times = [...replies, ...all(journal, 'tool_ended')].map((entry) => entry.at);
  const failed = ({ decision, result, denial }: Call): boolean =>
    !denial && (decision.gate === 'not_run' || (result !== undefined && result.outcome !== 'ok'));
  return {
    steps: replies.length,
    tool_calls: calls.length,
    tool_errors: calls.filter(failed).length,
    denials: calls.filter((call) => call.denial).length,
    last_step_at: times.sort().at(-1) ?? null,
    waiting_for: ending ? null : waitingFor(journal, calls, requests),
    activity: ending ? null : activityOf(calls),
    retry: discarded
      ? { attempt: discarded.attempts + 1, cause: discarded.verdict.failed_attempts.cause }
      : null,
  };
}

function activityOf(calls: Call[]): string | null {
  const open = calls.filter(isOpen).map(({ part }) => ({ tool: part.tool, args: argumentsOf(part) ?? {} }));
  return open.length > 0 ? callsLabel(open) : null;
}

function waitingFor(journal: Journal, calls: Call[], requests: OpenRequest[]): Progress['waiting_for'] {
  if (!first(journal, 'resolved')) return 'worker';
  if (requests.length > 0) return requests.some(({ kind }) => kind === 'approval') ? 'approval' : 'answer';
  if (isWaitingForPlace(journal)) return 'quota';
  const open = calls.filter(isOpen);
  if (open.length === 0) return 'provider';
  return open.some((call) => call.child) ? 'child' : 'tool';
}
