import { planCompaction } from '../core/context/compact.js';
import { waitedMs } from '../core/fold/requests.js';
import { deadlineOf, isModelRound } from '../core/fold/state.js';
import { type Journal, resolvedOf } from '../core/stored/journal.js';
import { addNotes, attemptNotes } from './attempt-notes.js';
import { compact } from './compact.js';
import { watched } from './context.js';
import type { JournalPointer } from './journal-cache.js';
import { beginRound, type RoundFact } from './round.js';
import type { Services } from './services.js';
import { takeStep } from './take-step.js';

export interface ModelStep extends JournalPointer {
  step: number;
  tokens_left: number;
  usd_left?: number;
}

/** A shorter wait for the first slot is not worth moving the deadline for. */
const NOTICEABLE_WAIT_MS = 1000;

/** One round of a step: a change that makes the context fit the model's window, or else an attempt at the reply. */
export async function callModel(services: Services, journal: Journal, step: ModelStep): Promise<RoundFact[]> {
  const moved = movedDeadline(journal);
  const deadline = deadlineOf(journal, moved);
  const facts = await watched(deadline, (watch) => {
    const round = beginRound(services, journal, {
      step: step.step,
      tokensLeft: step.tokens_left,
      usdLeft: step.usd_left ?? Infinity,
      deadline,
      watch,
    });
    const plan = planCompaction(journal, round.context);
    return plan ? compact(round, plan) : takeStep(round);
  });
  return moved ? facts.map((fact) => ({ ...fact, deadline: moved, format: 2 })) : facts;
}

/** The time that a run waited for its first slot does not count against it. A parent's deadline still does. */
function movedDeadline(journal: Journal): string | undefined {
  if (journal.entries.some(isModelRound)) return undefined;
  const { at, deadline } = resolvedOf(journal);
  const { waited_ms = Date.now() - Date.parse(at) - waitedMs(journal) } = attemptNotes();
  addNotes({ waited_ms });
  if (waited_ms < NOTICEABLE_WAIT_MS) return undefined;
  const { parent } = journal.request;
  const latest = parent ? Date.parse(parent.deadline) : Infinity;
  return new Date(Math.min(Date.parse(deadline) + waited_ms, latest)).toISOString();
}
