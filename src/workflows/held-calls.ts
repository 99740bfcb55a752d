/** Settles the calls that the gate could not decide alone: with a use of a limited grant, or else by asking a person. */
import { isCancellation, uuid4 } from '@temporalio/workflow';
import { approvalRef } from '../core/fold/calls.js';
import type { OpenRequest } from '../core/public-data.js';
import type { Fact, GrantUse } from '../core/stored/journal.js';
import { callsLabel } from '../core/text/ui-labels.js';
import { type Dispatch, grantsOf } from './dispatch.js';
import { noteNotRun } from './missing-results.js';
import type { Run } from './run.js';

export interface Waiting {
  call: Dispatch;
  /** Resolves to the call if it is approved. Otherwise it is empty, and the journal says how the call ended. */
  approved: Promise<Dispatch[]>;
}

/**
 * Splits a reply's calls into those that can run now and those that wait for a person. The rest are journaled as
 * denied or not run.
 */
export async function settleHeld(
  run: Run,
  calls: Dispatch[],
): Promise<{ ready: Dispatch[]; waiting: Waiting[] }> {
  const needsPerson = ({ held, spec }: Dispatch): boolean => held !== undefined || spec.kind === 'question';
  const remaining = await takeUses(run, calls);
  return {
    ready: remaining.filter((call) => !needsPerson(call)),
    waiting: await ask(run, remaining.filter(needsPerson)),
  };
}

async function takeUses(run: Run, calls: Dispatch[]): Promise<Dispatch[]> {
  const claiming = calls.filter(({ held }) => held?.limited.length);
  if (claiming.length === 0) return calls;
  let taken: number[];
  try {
    taken = await run.grantUses.take(
      claiming.map(({ held }) => held?.limited.map((use) => toClaim(run, use)) ?? []),
    );
  } catch (error) {
    if (!isCancellation(error)) throw error;
    await noteNotRun(run, calls);
    return [];
  }

  const { step } = run;
  const facts: Fact[] = [];
  const remaining = calls.flatMap((call) => {
    const { index, held } = call;
    const use = held?.limited[taken[claiming.indexOf(call)] ?? -1];
    if (use) {
      facts.push({ type: 'grant_used', step, index, ...use });
      return [{ ...call, grant: grantsOf(run)[use.grant], held: undefined }];
    }
    if (!held || held.approval_hash !== undefined) return [call];
    facts.push({ type: 'tool_ended', step, index, outcome: 'denied', text: '', denial: held.denial });
    return [];
  });
  if (facts.length > 0) await run.note(`grant uses: ${callsLabel(claiming)}`, ...facts);
  return remaining;
}

/**
 * A host's grant is identified by its index, which is the same in the whole tree. An agent's grant is identified
 * by its content, because a deploy can reorder them.
 */
function toClaim(run: Run, { grant, replay }: GrantUse): { key: string; max_uses: number } {
  const isHosts = grant < run.journal.request.grants.length;
  const key = JSON.stringify(
    isHosts ? grant : [run.resolved.agent.name, replay.grant_ref, replay.coverage_hash],
  );
  return { key, max_uses: grantsOf(run)[grant]?.max_uses ?? 0 };
}

/** Opens all of a reply's requests at once, so that a host whose `wait` returns sees all of them. */
async function ask(run: Run, calls: Dispatch[]): Promise<Waiting[]> {
  if (calls.length === 0) return [];
  const asked = calls.map((call) => ({ call, request: toRequest(run, call) }));
  await run.requests.add(asked.map(({ call, request }) => ({ step: run.step, index: call.index, request })));
  return asked.map(({ call, request }) => ({ call, approved: awaitAnswer(run, call, request) }));
}

function toRequest({ journal, resolved, totals }: Run, { tool, args, held }: Dispatch): OpenRequest {
  const seconds = journal.request.attended?.timeout_seconds ?? 0;
  return {
    request_id: uuid4(),
    kind: held ? 'approval' : 'question',
    delegation_id: journal.delegation_id,
    target_agent_id: resolved.agent.name,
    tool,
    // Serialize the parsed arguments. In the model's own text, a duplicate key could show a person one value and
    // give the tool another.
    args_json: JSON.stringify(args),
    missing_capabilities: held?.denial.missing ?? [],
    question: !held && typeof args.question === 'string' ? args.question : null,
    first_party: !totals.beforeLastReply().tainted,
    expires_at: new Date(Date.now() + seconds * 1000).toISOString(),
  };
}

async function awaitAnswer(run: Run, call: Dispatch, request: OpenRequest): Promise<Dispatch[]> {
  const { outcome, text } = await run.requests.answerTo(request);
  if (outcome === 'answered') {
    await run.note('answered', {
      type: 'tool_ended',
      step: run.step,
      index: call.index,
      outcome: 'ok',
      text,
    });
  }
  if (outcome !== 'approved') return [];
  const { tool, request_id, missing_capabilities: covered } = request;
  return [{ ...call, grant: { tool, covered, grant_ref: approvalRef(request_id) }, held: undefined }];
}
