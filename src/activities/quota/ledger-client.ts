import type { Client } from '@temporalio/client';
import { emptyLedger } from '../../core/quota/ledger.js';
import { LEDGER_WORKFLOW } from '../../core/stored/names.js';
import {
  type Lease,
  LEDGER_ASK,
  LEDGER_LEAVE,
  type LedgerMessage,
  type PlaceRequest,
} from '../../core/stored/quota.js';
import { findLedger, readEndedLedger } from '../../history/ledger.js';
import { rpc, unlessMissing } from '../../temporal/rpc.js';

/**
 * An update holds up the workflow task that resolves the agent, and the ledger needs a workflow task to answer it.
 * So only a few are sent at once, and none is awaited for long.
 */
const UPDATES = { atOnce: 4, deadlineMs: 500 };

/** Reaches the ledgers of one task queue, and starts one that is not running. */
export class LedgerClient {
  private updates = 0;

  constructor(
    private readonly client: Client,
    private readonly taskQueue: string,
  ) {}

  /**
   * Returns the lease if the ledger gives a place at once, which saves the run a workflow task. The update is only
   * an optimization: if it fails, the same request is sent as a signal, and the answer comes as a signal too.
   */
  async ask(id: string, request: PlaceRequest): Promise<Lease | undefined> {
    const answer = this.updates < UPDATES.atOnce ? await this.tryUpdate(id, request) : undefined;
    if (answer === undefined) await this.tell(id, { signal: LEDGER_ASK, payload: request });
    return answer ?? undefined;
  }

  async tell(id: string, message: LedgerMessage): Promise<void> {
    const { signal, payload } = message;
    const { client, taskQueue } = this;
    const signalled = rpc(client, () => client.workflow.getHandle(id).signal(signal, payload));
    if (await unlessMissing(signalled.then(() => true))) return;

    const found = await findLedger(client, id);
    // Another message has just started it. A query would wait for its first tasks, while younger requests passed.
    if (found?.isRunning) return this.tell(id, message);
    // If an operator has ended the ledger, the new one starts from its last state.
    const state = found && (await readEndedLedger(client, found.execution));
    if (!state && signal === LEDGER_LEAVE) return;
    await rpc(client, () =>
      client.workflow.signalWithStart(LEDGER_WORKFLOW, {
        workflowId: id,
        taskQueue,
        args: [state ?? emptyLedger(Date.now())],
        signal,
        signalArgs: [payload],
        staticSummary: 'A tenant’s quota: its places, its queue and its day’s allowance',
        priority: { fairnessKey: `ledger-${id.slice(-16)}` },
      }),
    );
  }

  private async tryUpdate(id: string, request: PlaceRequest): Promise<Lease | null | undefined> {
    const handle = this.client.workflow.getHandle(id);
    const update = () => handle.executeUpdate<Lease | null, [PlaceRequest]>(LEDGER_ASK, { args: [request] });
    this.updates += 1;
    return rpc(this.client, update, UPDATES)
      .catch(() => undefined)
      .finally(() => (this.updates -= 1));
  }
}
