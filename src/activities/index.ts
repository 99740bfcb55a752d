import { activityInfo } from '@temporalio/activity';
import { fileOwner } from '../core/stored/file-owner.js';
import { activityName, LATEST_FORMAT } from '../core/stored/format.js';
import type { Entry, EntryOf, Fact, Journal, PathsLeft } from '../core/stored/journal.js';
import type { CheckOrder, CheckResult, LedgerMessage } from '../core/stored/quota.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { callModel, type ModelStep } from './call-model.js';
import { type ChildCall, type ChildEnd, type ChildReach, nameChildren, reportChild } from './children.js';
import { currentRun, withHeartbeat, withRetryPolicy } from './context.js';
import { batchNeed, inSlot, modelNeed, toolNeed } from './in-slot.js';
import { JournalCache } from './journal-cache.js';
import { listChanges } from './list-changes.js';
import { type OwnedWork, withOwnedFiles } from './owned-files.js';
import { checkLedger } from './quota/check-ledger.js';
import { resolveAgent } from './resolve-agent.js';
import type { RoundFact } from './round.js';
import { runTool, type ExternalCall } from './run-tool.js';
import { runWorkspaceTools, type WorkspaceBatch } from './run-workspace-tools.js';
import type { Services } from './services.js';
import type { Slots } from './slots.js';
import { listSeeded } from './take-files.js';

/** Every activity of a delegation returns journal entries and nothing else: history readers rely on it. */
export interface Activities {
  resolveAgent(request: DelegationRequest): Promise<[EntryOf<'resolved' | 'refused'>, ...Entry[]]>;
  listSeeded(left: PathsLeft & OwnedWork): Promise<Entry[]>;
  listChanges(left: PathsLeft & OwnedWork): Promise<Entry[]>;
  callModel(step: ModelStep): Promise<EntryOf<'replied' | 'compacted'>[]>;
  runTool(call: ExternalCall): Promise<Entry[]>;
  runWorkspaceTools(calls: WorkspaceBatch): Promise<Entry[]>;
  nameChildren(
    step: number,
    calls: ChildCall[],
    reach: ChildReach,
  ): Promise<EntryOf<'child_started' | 'tool_ended'>[]>;
  reportChild(child: ChildEnd): Promise<Entry[]>;
  note(facts: Fact[]): Promise<Entry[]>;
  tellLedger(id: string, message: LedgerMessage): Promise<[]>;
  /** Used only by the ledger workflow, so it returns no entries. */
  checkLedger(order: CheckOrder): Promise<CheckResult>;
  /** Used only by the delivery workflow, so it returns no entries. */
  deliveryLimits(): Promise<{ seconds: number; heartbeat_seconds: number }>;
}

/** Wraps one round of a step, for telemetry. It must return what `call` returns, and throw what it throws. */
export type ModelCallHook = (
  step: number,
  journal: Journal,
  call: () => Promise<RoundFact[]>,
) => Promise<RoundFact[]>;

/** Every run has one of these, so a run that began before the archive was turned on is archived too. */
const MARKED_FOR_ARCHIVE = new Set<Fact['type']>(['resolved', 'refused', 'replied', 'ended']);

type Stamped<Facts> = { [Index in keyof Facts]: Facts[Index] & { id: string; at: string } };

/** Each activity, under its name in every format that this release reads. */
export function createActivities(services: Services, slots: Slots, around: ModelCallHook): object {
  const activities = Object.entries(implement(services, slots, around));
  const formats = Array.from({ length: LATEST_FORMAT }, (_, index) => index + 1);
  return Object.fromEntries(
    formats.flatMap((format) => activities.map(([name, run]) => [activityName(name, format), run])),
  );
}

function implement(services: Services, slots: Slots, around: ModelCallHook): Activities {
  const { deployment, client } = services;
  const journals = new JournalCache(client);
  const { limits } = deployment;

  /** Turns an activity's facts into entries, and caches them for this run's next model call. */
  async function journaled<const Facts extends Fact[]>(
    work: () => Facts | Promise<Facts>,
    deadline?: string,
  ): Promise<Stamped<Facts>> {
    const facts = await withHeartbeat(() => withRetryPolicy(deployment, work, deadline));
    return journals.stamp(
      currentRun(),
      deployment.archive ? facts.map(markForArchive) : facts,
    ) as Stamped<Facts>;
  }

  /** The same, for work that uses the store. */
  function withFiles<const Facts extends Fact[]>(
    argument: OwnedWork & { deadline?: string },
    work: (own: Services) => Promise<Facts>,
  ): Promise<Stamped<Facts>> {
    return journaled(() => withOwnedFiles(services, argument, work), argument.deadline);
  }

  return {
    resolveAgent: (request) => {
      slots.meet(request.scope.tenant_id);
      journals.open(currentRun(), request);
      return withFiles({ owner: fileOwner(request) }, (own) => resolveAgent(own, request));
    },
    listSeeded: (left) => withFiles(left, async (own) => [await listSeeded(own.deployment.store, left)]),
    listChanges: (left) => withFiles(left, async (own) => [await listChanges(own.deployment.store, left)]),
    callModel: (step) =>
      journaled(async () => {
        const known = await journals.read(currentRun(), activityInfo().activityId, step);
        const owner = fileOwner(known.journal.request);
        const call = () => withOwnedFiles(services, { owner }, (own) => callModel(own, known.journal, step));
        return inSlot(slots, modelNeed(known), () => around(step.step, known.journal, call));
      }),
    runTool: (call) => withFiles(call, (own) => inSlot(slots, toolNeed(call), () => runTool(own, call))),
    runWorkspaceTools: (calls) =>
      withFiles(calls, (own) =>
        inSlot(slots, batchNeed(calls), () => runWorkspaceTools(own.deployment, calls)),
      ),
    nameChildren: (step, calls, reach) => journaled(() => nameChildren(deployment, step, calls, reach)),
    reportChild: (child) => withFiles(child, (own) => reportChild(own.deployment, client, child)),
    note: (facts) => journaled(() => facts),
    tellLedger: (id, message) => journaled(() => services.ledgers.tell(id, message).then((): [] => [])),
    checkLedger: (order) => checkLedger(services, order),
    deliveryLimits: () =>
      Promise.resolve({ seconds: limits.deliverySeconds, heartbeat_seconds: limits.heartbeatTimeoutSeconds }),
  };
}

function markForArchive(fact: Fact): Fact {
  return MARKED_FOR_ARCHIVE.has(fact.type) ? { ...fact, archive: true } : fact;
}
