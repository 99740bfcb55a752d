import type { LogEntry, LogLevel } from '@temporalio/worker';
import { DELEGATION_WORKFLOW, DELIVERY_WORKFLOW, deliveryId } from '../../core/stored/names.js';
import { isObject } from '../../core/text/json.js';
import { head } from '../../core/text/text.js';

export type LogFields = Record<string, string | number | boolean | null | undefined>;

export interface LogRecord {
  level: LogLevel;
  message: string;
  fields: LogFields;
}

type LogInput = Omit<LogEntry, 'timestampNanos'>;

const MOST_CHARACTERS = 2000;

/** The `sdkComponent` of this package's own entries. Their fields are chosen where they are written. */
export const OWN_COMPONENT = 'delegate';

/** Of Temporal's fields only these are kept: others hold whole tasks, with their payloads. */
const KEPT_FIELDS = Object.entries({
  taskQueue: 'task_queue',
  task_queue: 'task_queue',
  runId: 'run_id',
  run_id: 'run_id',
  workflowRunId: 'run_id',
  activityType: 'activity',
  attempt: 'attempt',
  state: 'state',
});

/** Expected warnings: `onResult` runs no workflows, and a payload may come near Temporal's limit. */
const ROUTINE = /^(No workflows registered|\[TMPRL1103\].*warning limit)/;
/** This package logs these failures itself, without the provider's error text. */
const EXPECTED_FAILURES = new Set<unknown>(['provider_error', 'worker_stopped']);

/** Decides an entry's level, and which of its fields may be logged. */
export function toRecord(entry: LogInput, redact: (text: string) => string): LogRecord {
  const { level, message, fields } = select(entry);
  // Redact before truncating, because half of a key would not be recognized.
  const clean = (text: string): string => head(redact(text), MOST_CHARACTERS);
  const values = Object.entries(fields).map(
    ([name, value]) => [name, typeof value === 'string' ? clean(value) : value] as const,
  );
  return { level, message: clean(message), fields: Object.fromEntries(values) };
}

function select({ level, message, meta = {} }: LogInput): LogRecord {
  const { sdkComponent, ...given } = meta as Record<string, unknown>;
  if (sdkComponent === OWN_COMPONENT) return { level, message, fields: given as LogFields };

  const fields: LogFields = { component: sdkComponent === 'core' ? 'temporal-core' : 'temporal' };
  fields.delegation_id = delegationIdOf(given);
  for (const [name, ours] of KEPT_FIELDS) {
    const value = given[name];
    if (typeof value === 'string' || typeof value === 'number') fields[ours] = value;
  }

  const error = given.error ?? given.err ?? given.failure;
  const { type, message: cause = error, stack } = isObject(error) ? error : ({} as Record<string, unknown>);
  // A workflow's error has crossed threads, and only its stack still names its class.
  const isFailure = typeof stack === 'string' && /^\w+Failure\b/.test(stack);
  if (message === 'Workflow failed' && isFailure) {
    return given.workflowType === DELIVERY_WORKFLOW
      ? { level: 'WARN', message: 'No host took the result in time; it is undelivered', fields }
      : { level: 'DEBUG', message, fields };
  }
  if (EXPECTED_FAILURES.has(type) || ROUTINE.test(message) || level === 'INFO') {
    return { level: level === 'TRACE' ? level : 'DEBUG', message, fields };
  }

  if (typeof cause === 'string') fields.error = cause;
  if (given.activityType === 'deliver' && message === 'Activity failed') {
    return { level, message: 'The onResult handler failed; the result will be delivered again', fields };
  }
  if (typeof stack === 'string' && !isFailure) fields.stack = stack;
  return { level, message, fields };
}

function delegationIdOf({
  workflowId,
  workflow_id,
  workflowType,
}: Record<string, unknown>): string | undefined {
  const id = workflowId ?? workflow_id;
  if (typeof id !== 'string') return undefined;
  const suffix = deliveryId('');
  if (id.endsWith(suffix)) return id.slice(0, -suffix.length);
  return workflowType === undefined || workflowType === DELEGATION_WORKFLOW ? id : undefined;
}
