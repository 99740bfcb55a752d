/** Binds core's pure decisions to a journal, the clock and the schema checker. */
import { isTainted } from '../core/fold/state.js';
import { gate } from '../core/gate.js';
import type { Journal, ResolvedAgent } from '../core/journal.js';
import type { JsonObject } from '../core/json.js';
import type { Circumstances } from '../core/verdict.js';
import { compileSchema } from '../schema/compile-schema.js';
import { readAnswer } from '../schema/read-answer.js';
import { sha256 } from './sha256.js';

export function gateFor(journal: Journal, agent: ResolvedAgent): Circumstances['decide'] {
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
  return (calls) => calls.slice(0, agent.limits.tool_calls_per_reply).map((call) => gate(call, state));
}

export function answerReader(schema: JsonObject | undefined): Circumstances['readAnswer'] {
  return schema && ((text) => readAnswer(text, (value) => violations(schema, value)));
}

function violations(schema: JsonObject, value: unknown): string[] {
  const compiled = compileSchema(schema);
  return 'error' in compiled ? [compiled.error] : compiled.check(value);
}
