import { findTool, type ToolSpec } from '../core/agent.js';
import { argumentsOf } from '../core/decisions/gate.js';
import type { Grant } from '../core/public-data.js';
import type { Decision, EntryOf, Held } from '../core/stored/journal.js';
import { callsOf } from '../core/stored/message.js';
import type { JsonObject } from '../core/text/json.js';
import type { Run } from './run.js';

/** A call that the gate let through, or holds. */
export interface Dispatch {
  index: number;
  call_id: string;
  tool: string;
  args: JsonObject;
  spec: ToolSpec;
  grant: Grant | undefined;
  /** Set until the call has a use of a grant, or an approval. It must not run before then. */
  held: Held | undefined;
}

/** The grants in the order that a decision indexes them. */
export function grantsOf({ journal, resolved }: Run): Grant[] {
  return [...journal.request.grants, ...resolved.agent.grants];
}

export function dispatches(run: Run, reply: EntryOf<'replied'>, decisions: Decision[]): Dispatch[] {
  const grants = grantsOf(run);
  return callsOf(reply.parts).flatMap((part, index) => {
    const decision = decisions[index];
    if (!decision || decision.gate === 'denied' || decision.gate === 'not_run') return [];
    const spec = findTool(run.resolved.agent.tools, part.tool);
    const args = argumentsOf(part);
    const grant = decision.gate === 'granted' ? grants[decision.grant] : undefined;
    const held = decision.gate === 'held' ? decision : undefined;
    return spec && args ? [{ index, call_id: part.call_id, tool: part.tool, args, spec, grant, held }] : [];
  });
}
