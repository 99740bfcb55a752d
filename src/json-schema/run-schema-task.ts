/** Runs checks against untrusted schemas without blocking the worker's event loop. */
import { messageOf } from '../core/errors.js';
import { KIB } from '../core/limits/limits.js';
import { preview } from '../core/text/text.js';
import { performTask, type SchemaOutcome, type SchemaTask } from './schema-task.js';
import { SchemaThread } from './schema-thread.js';

/** Without these keywords, a check takes at most one step for each pair of a subschema and a part of the value. */
const UNBOUNDED_KEYWORD = /"(pattern|patternProperties|format|unevaluated\w+|\$ref|\$\w+Ref)":/;
const INLINE_SCHEMA_LENGTH = 2 * KIB;
const INLINE_STEPS = 500_000;

/**
 * Every task starts on the first thread. One that takes over 50 ms moves to the second, so it does not delay the
 * others.
 */
const THREADS = [new SchemaThread(50), new SchemaThread(Infinity)];

/**
 * Does a small, plain task at once, and any other on a thread. A task that cannot be finished has a
 * violation that says so. Rejects only when the signal aborts.
 */
export async function runSchemaTask(
  task: SchemaTask,
  { tenantId, signal }: { tenantId: string; signal?: AbortSignal },
): Promise<SchemaOutcome> {
  let reason = 'it took too long';
  try {
    if (cannotBeSlow(task)) return performTask(task);
    for (const thread of THREADS) {
      const outcome = await thread.run(task, tenantId, signal);
      if (outcome) return outcome;
    }
  } catch (error) {
    signal?.throwIfAborted();
    reason = preview(messageOf(error), 200);
  }
  return { violations: [`$ could not be checked: ${reason}`] };
}

function cannotBeSlow({ schema, value, answer }: SchemaTask): boolean {
  const text = JSON.stringify(schema);
  if (text.length > INLINE_SCHEMA_LENGTH || UNBOUNDED_KEYWORD.test(text)) return false;
  return text.length * (answer ?? JSON.stringify(value ?? null)).length <= INLINE_STEPS;
}
