import { defineQuery, defineSignal, defineUpdate, setHandler } from '@temporalio/workflow';
import type { Ledger } from '../../core/quota/ledger.js';
import {
  type Lease,
  type Leaving,
  LEDGER_ASK,
  LEDGER_LEAVE,
  LEDGER_QUERY,
  type PlaceRequest,
} from '../../core/stored/quota.js';

/** Passes signals and updates to the ledger, and tells the main loop that there is something to decide. */
export class Inbox {
  hasNews = false;
  lastMessageAt = Date.now();
  /** How many requests have brought the quota with them. */
  quotasHeard = 0;

  constructor(private readonly ledger: Ledger) {
    setHandler(defineQuery(LEDGER_QUERY), () => ledger.state, { description: 'All that the ledger knows' });
    setHandler(defineSignal<[PlaceRequest]>(LEDGER_ASK), (request) => this.ask(request));
    setHandler(defineUpdate<Lease | null, [PlaceRequest]>(LEDGER_ASK), (request) =>
      this.askAndAnswer(request),
    );
    setHandler(defineSignal<[Leaving]>(LEDGER_LEAVE), (leaving) => {
      ledger.leave(leaving);
      this.heard();
    });
  }

  private ask(request: PlaceRequest): void {
    this.ledger.ask(request, Date.now());
    this.heard(request);
  }

  /** Returns the lease if a place is free now. Any later answer is a signal. */
  private askAndAnswer(request: PlaceRequest): Lease | null {
    const lease = this.ledger.askAndDecide(request, Date.now());
    this.heard(request);
    return lease ?? null;
  }

  private heard(request?: PlaceRequest): void {
    if (request?.quota) this.quotasHeard += 1;
    this.hasNews = true;
    this.lastMessageAt = Date.now();
  }
}
