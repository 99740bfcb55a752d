import {
  CancellationScope,
  defineQuery,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { toDelegation } from '../core/fold/delegation.js';
import { toRecord } from '../core/fold/record.js';
import { MIB, STEER_BYTES } from '../core/limits/limits.js';
import { takeWithin } from '../core/limits/take-within.js';
import { type Entry, type EntryOf, type Fact, first, type Journal, last } from '../core/stored/journal.js';
import { FORMAT, INHERIT_SIGNAL, STEER_SIGNAL } from '../core/stored/names.js';
import type { DelegationRequest, InheritedChunk, SteerMessage } from '../core/stored/request.js';
import { isObject } from '../core/text/json.js';
import { cutToBytes, jsonBytes } from '../core/text/text.js';
import { currentDetails } from '../core/text/ui-labels.js';
import { local } from './activities.js';

/** A workflow's journal and inbox, and the queries that read them. */
export class Run {
  readonly journal: Journal;
  /** Steers that the worker agent has not been shown yet. */
  readonly steers: SteerMessage[] = [];
  /** Which chunks of a predecessor's transcript have come. Their text is read from history when needed. */
  readonly inherited = new Set<number>();

  /** The model call under way or last made, from 1. */
  step = 0;

  constructor(request: DelegationRequest) {
    // A plain error fails only this task, so the run waits for a worker of the host's version.
    if (request.format > FORMAT) {
      throw new Error(`This worker is too old for format ${request.format}. Upgrade it.`);
    }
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

    setHandler(defineQuery('get'), () => toDelegation(journal), { description: 'The delegation' });
    setHandler(defineQuery('record'), () => toRecord(journal), { description: 'The DelegateRecord' });
    setHandler(defineSignal<[unknown]>(STEER_SIGNAL), (message) => {
      // An operator can send this by hand. A throw here would stall the workflow for good.
      if (!isObject(message) || typeof message.text !== 'string') return;
      this.steers.push({ text: cutToBytes(message.text, STEER_BYTES), tainted: message.tainted !== false });
    });
    setHandler(defineSignal<[InheritedChunk | undefined]>(INHERIT_SIGNAL), (chunk) => {
      if (chunk) this.inherited.add(chunk.index);
    });
  }

  get resolved(): EntryOf<'resolved'> {
    const resolved = first(this.journal, 'resolved');
    if (!resolved) throw new Error('The agent has not been resolved yet.');
    return resolved;
  }

  /** Adds an activity's result to the journal. */
  async record<Entries extends Entry[]>(activity: Promise<Entries>): Promise<Entries> {
    const entries = await activity;
    this.journal.entries.push(...entries);
    return entries;
  }

  /** Journals what the workflow itself found, through an activity so that it is in history like the rest. */
  async note(summary: string, ...facts: Fact[]): Promise<void> {
    await CancellationScope.nonCancellable(() => this.record(local(summary).note(facts)));
  }

  /** Journals the waiting steers for the next step: as many as one payload holds, the rest a step later. */
  async takeSteers(): Promise<void> {
    const taken = this.steers.splice(0, takeWithin(this.steers, MIB, jsonBytes).length);
    if (taken.length === 0) return;
    const step = (last(this.journal, 'replied')?.step ?? 0) + 1;
    await this.note('steered', ...taken.map((steer): Fact => ({ type: 'steered', step, ...steer })));
  }

  /** Refreshes the live details in the Temporal UI. */
  show(): void {
    setCurrentDetails(currentDetails(toDelegation(this.journal)));
  }
}
