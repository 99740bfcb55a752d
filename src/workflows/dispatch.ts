import { findTool, type ToolSpec } from '../core/agent.js';
import { argumentsOf } from '../core/decisions/gate.js';
import type { Grant } from '../core/public-data.js';
import type { Decision, EntryOf } from '../core/stored/journal.js';
import { callsOf } from '../core/stored/message.js';
import type { JsonObject } from '../core/text/json.js';
import type { Run } from './run.js';

/** A call that the gate let through. */
export interface Dispatch {
  index: number;
  call_id: string;
  tool: string;
  args: JsonObject;
  spec: ToolSpec;
  grant: Grant | undefined;
}

export function dispatches(
  { journal, resolved }: Run,
  reply: EntryOf<'replied'>,
  decisions: Decision[],
): Dispatch[] {
  const grants = [...journal.request.grants, ...resolved.agent.grants];
  return callsOf(reply.parts).flatMap((part, index) => {
    const decision = decisions[index];
    if (decision?.gate !== 'allowed' && decision?.gate !== 'granted') return [];
    const spec = findTool(resolved.agent.tools, part.tool);
    const args = argumentsOf(part);
    const grant = decision.gate === 'granted' ? grants[decision.grant] : undefined;
    return spec && args ? [{ index, call_id: part.call_id, tool: part.tool, args, spec, grant }] : [];
  });
}
