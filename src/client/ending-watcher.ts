import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { fetchCloseEvent, type HistoryEvent } from '../history/events.js';
import { isLimitError, rpc } from '../temporal/rpc.js';
import type { PollBudget, PollOwner } from './poll-budget.js';

/** At most one of the two is called, once. */
export interface EndingListener {
  ended(workflowId: string, event: HistoryEvent): void;
  failed: (error: unknown) => void;
}

interface Watch {
  workflowId: string;
  owner: PollOwner;
  listeners: Set<EndingListener>;
  /** Set while a long poll is open. */
  poll?: AbortController;
  checkedAt: number;
}

/** The server ends a long poll by itself well before this. */
const POLL_DEADLINE_MS = 70_000;
/** Together with the probe's own deadline, this reports an unresponsive server within 10 s. */
const PROBE_EVERY_MS = 1500;
const SWEEP_EVERY_MS = 1000;
/** How many delegations one sweep looks up in the index, and how many it reads one by one without the index. */
const SWEEP_LISTED = 500;
const SWEEP_READ = 20;

/**
 * Tells a host's waits when delegations end. Each delegation has one long poll, however many wait for it.
 * Those for which the budget or the server has no poll left are checked by a sweep every second instead.
 */
export class EndingWatcher {
  private readonly watches = new Map<string, Watch>();
  private readonly outageListeners = new Set<EndingListener['failed']>();
  /** Set while there is any listener. Aborting it stops the probe and the sweep. */
  private active: AbortController | undefined;

  constructor(
    private readonly client: Client,
    private readonly budget: PollBudget,
  ) {}

  /** Returns the function that stops listening. */
  listen(workflowId: string, owner: PollOwner, listener: EndingListener): () => void {
    const watch = this.watches.get(workflowId) ?? this.add(workflowId, owner);
    watch.listeners.add(listener);
    return () => {
      watch.listeners.delete(listener);
      if (watch.listeners.size === 0) this.remove(watch);
    };
  }

  /** Calls `failed` if Temporal stops answering, and holds no long poll. Returns the function that stops listening. */
  listenForOutage(failed: EndingListener['failed']): () => void {
    this.outageListeners.add(failed);
    this.activate();
    return () => {
      this.outageListeners.delete(failed);
      this.deactivateIfUnused();
    };
  }

  private add(workflowId: string, owner: PollOwner): Watch {
    const watch: Watch = { workflowId, owner, listeners: new Set(), checkedAt: performance.now() };
    this.watches.set(workflowId, watch);
    this.poll(watch);
    this.activate();
    return watch;
  }

  private activate(): void {
    if (this.active) return;
    const { signal } = (this.active = new AbortController());
    // A long poll cannot tell a server that has stopped answering from a slow delegation, so a short call checks.
    const probe = (): Promise<unknown> =>
      rpc(this.client, () => this.client.workflowService.getSystemInfo({}), { signal });
    void this.repeat(probe, PROBE_EVERY_MS, signal);
    void this.repeat(() => this.sweep(signal), SWEEP_EVERY_MS, signal);
  }

  private deactivateIfUnused(): void {
    if (this.watches.size > 0 || this.outageListeners.size > 0) return;
    this.active?.abort();
    this.active = undefined;
  }

  private isCurrent(watch: Watch): boolean {
    return this.watches.get(watch.workflowId) === watch;
  }

  private remove(watch: Watch): void {
    if (!this.isCurrent(watch)) return;
    this.watches.delete(watch.workflowId);
    watch.poll?.abort();
    this.deactivateIfUnused();
  }

  private end(watch: Watch, event: HistoryEvent): void {
    this.remove(watch);
    for (const listener of watch.listeners) listener.ended(watch.workflowId, event);
  }

  private fail(watch: Watch, error: unknown): void {
    this.remove(watch);
    for (const listener of watch.listeners) listener.failed(error);
  }

  /** With no run ID, a poll made after a reset follows the new run. */
  private poll(watch: Watch): void {
    const polling = this.budget.tryPoll(watch.owner, () => {
      const { signal } = (watch.poll = new AbortController());
      const { workflowId } = watch;
      return fetchCloseEvent(this.client, { workflowId }, { signal, deadlineMs: POLL_DEADLINE_MS });
    });
    polling?.then(
      (event) => {
        watch.poll = undefined;
        if (event) this.end(watch, event);
        else if (this.isCurrent(watch)) this.poll(watch);
      },
      (error: unknown) => {
        watch.poll = undefined;
        if (isLimitError(error)) this.budget.pause();
        else this.fail(watch, error);
      },
    );
  }

  /**
   * Repeats `work` until the signal fires. A rate limit only delays the waits, and any other error fails all of
   * them.
   */
  private async repeat(work: () => Promise<unknown>, everyMs: number, signal: AbortSignal): Promise<void> {
    for (;;) {
      try {
        await sleep(everyMs, undefined, { signal });
        await work();
      } catch (error) {
        if (signal.aborted) return;
        if (isLimitError(error)) continue;
        for (const watch of [...this.watches.values()]) this.fail(watch, error);
        for (const failed of this.outageListeners) failed(error);
      }
    }
  }

  /** Checks the delegations that have no long poll, and then gives one to as many as the budget allows. */
  private async sweep(signal: AbortSignal): Promise<void> {
    const unpolled = inFairOrder([...this.watches.values()].filter(({ poll }) => !poll));
    const batch = unpolled.slice(0, SWEEP_LISTED);
    const running =
      batch.length > SWEEP_READ ? await this.listRunning(batch, signal).catch(() => undefined) : undefined;

    await pLimit(SWEEP_READ).map(running ? batch : batch.slice(0, SWEEP_READ), async (watch) => {
      watch.checkedAt = performance.now();
      if (!running?.has(watch.workflowId) && this.isCurrent(watch)) await this.check(watch);
    });
    for (const watch of unpolled) if (this.isCurrent(watch)) this.poll(watch);
  }

  private async check(watch: Watch): Promise<void> {
    try {
      const event = await fetchCloseEvent(this.client, { workflowId: watch.workflowId });
      if (event) this.end(watch, event);
    } catch (error) {
      if (!isLimitError(error)) this.fail(watch, error);
    }
  }

  /**
   * Returns the IDs that the index shows as running. The index lags, so this is used only to skip reads in this
   * sweep.
   */
  private async listRunning(batch: Watch[], signal: AbortSignal): Promise<Set<unknown>> {
    const { client } = this;
    const ids = batch.map(({ workflowId }) => JSON.stringify(workflowId)).join(',');
    const query = `ExecutionStatus = 'Running' AND WorkflowId IN (${ids})`;
    const request = { namespace: client.options.namespace, query, pageSize: batch.length };
    const page = await rpc(client, () => client.workflowService.listWorkflowExecutions(request), { signal });
    return new Set(page.executions.map(({ execution }) => execution?.workflowId));
  }
}

/** Tenants take turns, and each tenant's delegations come in the order in which they were last checked. */
function inFairOrder(watches: Watch[]): Watch[] {
  const turns = new Map<string, number>();
  return watches
    .sort((a, b) => a.checkedAt - b.checkedAt)
    .map((watch) => {
      const turn = turns.get(watch.owner.tenant) ?? 0;
      turns.set(watch.owner.tenant, turn + 1);
      return { watch, turn };
    })
    .sort((a, b) => a.turn - b.turn)
    .map(({ watch }) => watch);
}
