import {
  CancellationScope,
  defineQuery,
  defineSignal,
  patched,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { toDelegation, toStoredDelegation } from '../core/fold/delegation.js';
import { lastStep } from '../core/fold/last-step.js';
import { toRecord } from '../core/fold/record.js';
import { addEntry } from '../core/fold/requests.js';
import { isModelRound, nextStep } from '../core/fold/state.js';
import { RunningTotals } from '../core/fold/totals.js';
import { MIB } from '../core/limits/limits.js';
import { takeWithin } from '../core/limits/take-within.js';
import { type FileOwner, fileOwner } from '../core/stored/file-owner.js';
import { checkFormat, FIRST_FORMAT } from '../core/stored/format.js';
import { type Entry, type EntryOf, type Fact, type Journal, resolvedOf } from '../core/stored/journal.js';
import { FORMAT_MEMO_KEY, INHERIT_SIGNAL, STEER_SIGNAL } from '../core/stored/names.js';
import { parseEntries } from '../core/stored/parse-entries.js';
import type { DelegationRequest, InheritedChunk, SteerMessage } from '../core/stored/request.js';
import { readSteer } from '../core/stored/steers.js';
import type { WorkspaceRef } from '../core/stored/workspace.js';
import { jsonBytes } from '../core/text/text.js';
import { currentDetails } from '../core/text/ui-labels.js';
import { local } from './activities.js';
import { Archiver } from './archive.js';
import { Clock } from './clock.js';
import { GrantUses } from './grant-uses.js';
import { Requests } from './requests.js';

/**
 * A workflow's journal, its inbox, and the queries that read them. What each step needs from the journal is
 * kept up to date as entries come, because searching a long journal at every step makes a replay quadratic.
 *
 * Newer data throws a plain error. That fails only the workflow task, so the run waits for a newer worker.
 */
export class Run {
  readonly journal: Journal;
  readonly totals: RunningTotals;
  readonly requests: Requests;
  readonly grantUses: GrantUses;
  readonly archiver = new Archiver();
  readonly clock = new Clock();
  /** Steers that the worker agent has not been shown yet. */
  readonly steers: SteerMessage[] = [];
  /** Which chunks of a predecessor's transcript have come. Their text is read from history when needed. */
  readonly inherited = new Set<number>();
  readonly endedChildren = new Set<string>();

  /** The model call under way or last made, from 1, and how often it has been scheduled. */
  step = 0;
  round = 0;
  /** The oldest format that reads the whole journal. Only workers that know it may work on the run. */
  format: number;
  workspace: WorkspaceRef | null = null;
  private movedDeadline: string | undefined;
  private notedWait = { stops: 0, ms: 0 };

  constructor(request: DelegationRequest) {
    checkFormat(request);
    this.format = request.format;
    const root = CancellationScope.current();
    const journal: Journal = {
      delegation_id: workflowInfo().workflowId,
      request,
      entries: [],
      get cancel_requested() {
        return root.consideredCancelled;
      },
    };
    this.journal = journal;
    this.totals = new RunningTotals(journal);
    this.requests = new Requests(this);
    this.grantUses = new GrantUses(this);

    setHandler(defineQuery('get'), () => toStoredDelegation(journal), { description: 'The delegation' });
    setHandler(defineQuery('record'), () => toRecord(journal), { description: 'The DelegateRecord' });
    setHandler(defineSignal<[unknown]>(STEER_SIGNAL), (signal) => {
      const steer = readSteer(signal);
      if (steer) this.steers.push(steer);
    });
    setHandler(defineSignal<[InheritedChunk | undefined]>(INHERIT_SIGNAL), (chunk) => {
      if (chunk) this.inherited.add(chunk.index);
    });
  }

  get resolved(): EntryOf<'resolved'> {
    return resolvedOf(this.journal);
  }

  get owner(): FileOwner {
    return fileOwner(this.journal.request);
  }

  get deadline(): string {
    return new Date(
      Date.parse(this.movedDeadline ?? this.resolved.deadline) + this.clock.stoppedMs,
    ).toISOString();
  }

  /** Adds a regular activity's result to the journal. A 0.1 worker may have run the workflow task that received it. */
  record<Entries extends Entry[]>(activity: Promise<Entries>): Promise<Entries> {
    return this.recordResult(activity, { isLocal: false });
  }

  /**
   * Adds a local activity's result to the journal. The worker that ran the activity also runs the workflow task, so
   * if the result has anything new in it, that worker is new too, and no `patched()` is needed.
   *
   * Never call `patched()` for the first time after a local activity. If a 0.1 worker answers a query at that moment,
   * the result is in one workflow task and the patch marker in the next, and that history cannot be replayed.
   */
  recordLocal<Entries extends Entry[]>(activity: Promise<Entries>): Promise<Entries> {
    return this.recordResult(activity, { isLocal: true });
  }

  /**
   * Journals facts that the workflow itself produced. They pass through a local activity, so that readers find
   * them in history.
   */
  async note(summary: string, ...facts: Fact[]): Promise<void> {
    await CancellationScope.nonCancellable(() => this.recordLocal(local(summary).note(facts)));
  }

  /** Journals as many waiting steers as fit in one payload. Any others wait for the following step. */
  async takeSteers(): Promise<void> {
    const taken = this.steers.splice(0, takeWithin(this.steers, MIB, jsonBytes).length);
    if (taken.length === 0) return;
    const step = nextStep(this.journal);
    await this.note('steered', ...taken.map((steer): Fact => ({ type: 'steered', step, ...steer })));
  }

  /** Journals how long the clock has been stopped since the last model call, so that the next one knows its deadline. */
  async noteWait(): Promise<void> {
    // This compares counts, because a time can be 0 in a run and above 0 in its replay.
    const { stops, stoppedMs } = this.clock;
    if (stops === this.notedWait.stops) return;
    const waited_ms = stoppedMs - this.notedWait.ms;
    this.notedWait = { stops, ms: stoppedMs };
    await this.note('waited', { type: 'waited', step: nextStep(this.journal) - 1, waited_ms, format: 2 });
  }

  /** Refreshes the live details in the Temporal UI. */
  show(): void {
    setCurrentDetails(currentDetails(toDelegation(lastStep(this.journal)), this.totals.now()));
  }

  private async recordResult<Entries extends Entry[]>(
    activity: Promise<Entries>,
    source: { isLocal: boolean },
  ): Promise<Entries> {
    const entries = await activity;
    for (const entry of parseEntries(entries)) {
      this.raiseFormat(entry, source);
      this.add(entry);
    }
    if (entries.some((entry) => entry.archive)) await this.archiver.start(source);
    return entries;
  }

  /**
   * Release 0.1 does not check an entry's format, so this adds an event that it cannot replay past. If a 0.1 worker
   * has already handled the entry, there is no patch marker, and the run continues to behave as in that release.
   */
  private raiseFormat({ format = FIRST_FORMAT }: Entry, { isLocal }: { isLocal: boolean }): void {
    if (format <= this.format) return;
    if (isLocal) upsertMemo({ [FORMAT_MEMO_KEY]: format });
    if (isLocal || patched(`format-${format}`)) this.format = format;
  }

  private add(entry: Entry): void {
    addEntry(this.journal.entries, entry);
    if ('workspace' in entry) this.workspace = entry.workspace;
    if (entry.type === 'child_ended') this.endedChildren.add(entry.delegation_id);
    if (isModelRound(entry) && this.format > FIRST_FORMAT) this.movedDeadline ??= entry.deadline;
  }
}
