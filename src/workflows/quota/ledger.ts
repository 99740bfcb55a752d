import {
  condition,
  continueAsNew,
  getExternalWorkflowHandle,
  setCurrentDetails,
  workflowInfo,
} from '@temporalio/workflow';
import { endOf } from '../../core/quota/day.js';
import { Ledger } from '../../core/quota/ledger.js';
import { summarize, summaryLines } from '../../core/quota/summary.js';
import { checkFormat } from '../../core/stored/format.js';
import { type LedgerState, NOTICE_SIGNAL } from '../../core/stored/quota.js';
import { throwIfCancelled } from '../cancellation.js';
import { Checker } from './ledger-checker.js';
import { Inbox } from './ledger-inbox.js';

/** A short history is quick to replay when the ledger moves to another worker. */
const MOST_EVENTS = 1500;
/** Temporal allows a workflow 2,000 pending outgoing signals. */
const NOTICES_AT_ONCE = 200;

/**
 * The workflow around one tenant's ledger, whose decisions are in core/quota/ledger.ts. It completes when a UTC
 * day ends with no account open, and the tenant's next delegation starts another.
 */
export async function quotaLedger(state: LedgerState): Promise<void> {
  checkFormat(state);
  const ledger = new Ledger(state);
  const inbox = new Inbox(ledger);
  const checker = new Checker(ledger, inbox);

  for (;;) {
    if (state.accounts.length === 0 && state.outbox.length === 0 && Date.now() >= endOf(state.day)) return;
    inbox.hasNews = false;
    ledger.decide(Date.now());
    setCurrentDetails(summaryLines(summarize(state, Date.now())).join(' · '));

    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (historyLength > MOST_EVENTS || continueAsNewSuggested) await continueAsNew(state);
    checker.checkIfDue();
    if (state.outbox.length > 0) await sendNotices(ledger);
    else await condition(() => inbox.hasNews);
  }
}

/** A notice stays in the outbox until it is sent, so that the ledger's next run sends any that this run could not. */
async function sendNotices(ledger: Ledger): Promise<void> {
  const { outbox } = ledger.state;
  const notices = outbox.slice(0, NOTICES_AT_ONCE);
  const sent = await Promise.allSettled(
    notices.map((notice) =>
      getExternalWorkflowHandle(notice.delegation_id, notice.run_id).signal(NOTICE_SIGNAL, notice),
    ),
  );
  throwIfCancelled();
  outbox.splice(0, notices.length);
  for (const notice of notices.filter((_, index) => sent[index]?.status === 'rejected')) {
    ledger.undeliverable(notice);
  }
}
