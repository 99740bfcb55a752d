import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/flow.js';
import { ledgerIdOf } from '../ledger.js';
import { orderIn, reply, TENANT } from './story.js';

/** Long enough that the hosts start delegations faster than the places free up, so that a queue forms. */
const CALL_MS = 400;
export const LEDGER_ID = ledgerIdOf(TENANT);

/** The provider, which logs every call, and what the hosts report. It begins the faults, one at a time. */
export class World {
  /** `{ order, pid, at, closed_at }` */
  calls = [];
  /** By order: `{ order, delegation_id, sent_at, in_line_at, stopped }` */
  roots = new Map();
  /** The names of the faults so far. */
  faults = [];
  #due;
  #fault;

  constructor(schedule, cluster, { delegates, temporal }) {
    this.#due = [...schedule];
    Object.assign(this, {
      cluster,
      delegates,
      temporal,
      ledgerHandle: temporal.workflow.getHandle(LEDGER_ID),
    });
  }

  hostMethods = {
    started: (root) => void this.roots.set(root.order, root),
    inLine: ({ order }) => void (this.roots.get(order).in_line_at = Date.now()),
  };

  async complete({ task, step, headers, closed }) {
    const call = { order: orderIn(task), pid: Number(headers['x-pid']), at: Date.now() };
    this.calls.push(call);
    void closed.then(() => (call.closed_at = Date.now()));
    if (!this.#fault && this.#due[0]?.from <= call.order && !this.roots.get(call.order)?.stopped) {
      await (this.#fault = this.#inflict(this.#due.shift(), call));
      this.#fault = undefined;
    }
    await sleep(CALL_MS);
    return reply(task, step);
  }

  ledger() {
    return until('the ledger to answer', () => this.ledgerHandle.query('ledger').catch(() => undefined));
  }

  async untilCalm() {
    await this.#fault;
  }

  /** A fault that cannot be carried out is reported as a crash. */
  async #inflict(fault, call) {
    try {
      if ((await fault.inflict(call, this)) === false) this.#due.push(fault);
      else this.faults.push(fault.name);
    } catch (error) {
      this.cluster.crashes.push(`The ${fault.name} did not end. ${error.message}`);
    }
  }
}
