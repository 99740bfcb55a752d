/** Binds core's pure decisions to a journal, the clock and the schema checker. */
import { argumentsOf, gate } from '../core/decisions/gate.js';
import type { VerdictInput } from '../core/decisions/verdict.js';
import { isTainted } from '../core/fold/state.js';
import { PAYLOAD_BYTES } from '../core/limits/limits.js';
import type { Grant } from '../core/public-data.js';
import type { Decision, Journal, ResolvedAgent } from '../core/stored/journal.js';
import type { ToolCallPart } from '../core/stored/message.js';
import type { DelegationRequest } from '../core/stored/request.js';
import type { JsonObject } from '../core/text/json.js';
import { jsonBytes } from '../core/text/text.js';
import { compileSchema } from '../json-schema/compile-schema.js';
import { readAnswer } from '../json-schema/read-answer.js';
import { sha256 } from '../store/sha256.js';

const TOO_LARGE: Decision = {
  gate: 'not_run',
  reason: 'The calls of this reply are too large together. Send fewer, or smaller ones.',
};

export function gateFor(journal: Journal, agent: ResolvedAgent): VerdictInput['decide'] {
  const { request } = journal;
  const state = {
    agent: agent.name,
    tools: agent.tools,
    tainted: isTainted(journal),
    grants: [...request.grants, ...agent.grants],
    trustedText: request.tainted ? [] : [request.task, request.context],
    now: Date.now(),
    conforms: (schema: JsonObject, args: JsonObject) => violations(schema, args).length === 0,
    sha256,
  };
  return (calls) => {
    let room = PAYLOAD_BYTES;
    return calls.slice(0, agent.limits.tool_calls_per_reply).map((call) => {
      const decision = gate(call, state);
      if (decision.gate === 'denied' || decision.gate === 'not_run') return decision;
      room -= dispatchBytes(
        request,
        call,
        decision.gate === 'granted' ? state.grants[decision.grant] : undefined,
      );
      return room >= 0 ? decision : TOO_LARGE;
    });
  };
}

/** About what a call adds to the one message that dispatches them all. A child's arguments are stored twice. */
function dispatchBytes(
  { scope, metadata, grants }: DelegationRequest,
  call: ToolCallPart,
  grant?: Grant,
): number {
  const args = argumentsOf(call);
  return jsonBytes([scope, metadata, args, call.tool === 'delegate' ? [args, grants] : grant]);
}

export function answerReader(schema: JsonObject | undefined): VerdictInput['readAnswer'] {
  return schema && ((text) => readAnswer(text, (value) => violations(schema, value)));
}

function violations(schema: JsonObject, value: unknown): string[] {
  const compiled = compileSchema(schema);
  return 'error' in compiled ? [compiled.error] : compiled.check(value);
}
