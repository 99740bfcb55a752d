import {
  all,
  type CallPosition,
  type Decision,
  type Denial,
  type EntryOf,
  type Journal,
} from '../stored/journal.js';
import { callsOf, type ToolCallPart } from '../stored/message.js';

/** One tool call, with all that the journal says of it. */
export interface Call extends CallPosition {
  part: ToolCallPart;
  /** When it was decided. */
  at: string;
  decision: Decision;
  /** By the gate, or when it came to run. */
  denial: Denial | undefined;
  result: EntryOf<'tool_ended'> | undefined;
  child: EntryOf<'child_started'> | undefined;
  report: EntryOf<'child_ended'> | undefined;
}

/** Every call in the order written, whichever finished first. */
export function toCalls(journal: Journal): Call[] {
  const results = byPosition(all(journal, 'tool_ended'));
  const children = byPosition(all(journal, 'child_started'));
  const reports = byPosition(all(journal, 'child_ended'));
  return all(journal, 'replied').flatMap((reply) =>
    callsOf(reply.parts).map((part, index) => {
      const position = { step: reply.step, index };
      const decision = decisionOn(reply, index);
      const result = results(position);
      const denial = decision.gate === 'denied' ? decision : result?.denial;
      const [child, report] = [children(position), reports(position)];
      return { step: reply.step, index, part, at: reply.at, decision, denial, result, child, report };
    }),
  );
}

export function callsByStep(journal: Journal): Map<number, Call[]> {
  const steps = new Map<number, Call[]>();
  for (const call of toCalls(journal)) {
    if (call.index === 0) steps.set(call.step, []);
    steps.get(call.step)?.push(call);
  }
  return steps;
}

/** Whether the call may have run. It counts from its decision: a terminated run's history may hold nothing later. */
export function mayHaveRun({ decision, result }: Call): boolean {
  return isLetThrough(decision) && result?.outcome !== 'denied' && result?.outcome !== 'not_run';
}

/** Whether the call was let through and has no result yet. */
export function isOpen({ decision, result }: Call): boolean {
  return isLetThrough(decision) && !result;
}

function isLetThrough({ gate }: Decision): boolean {
  return gate === 'allowed' || gate === 'granted';
}

function decisionOn({ verdict }: EntryOf<'replied'>, index: number): Decision {
  if (verdict.kind !== 'calls') return { gate: 'not_run', reason: 'Tools were no longer available.' };
  const reason = `One reply may make ${verdict.decisions.length} calls. Send this one again.`;
  return verdict.decisions[index] ?? { gate: 'not_run', reason };
}

function byPosition<Item extends CallPosition>(items: Item[]): (position: CallPosition) => Item | undefined {
  const key = ({ step, index }: CallPosition): string => `${step}.${index}`;
  const map = new Map(items.map((item) => [key(item), item]));
  return (position) => map.get(key(position));
}
