import { messageOf, type Refusal } from '../errors.js';
import type { DelegateCall, Status } from '../public-data.js';
import { isObject } from '../text/json.js';
import {
  decode,
  isNothing,
  readChoice,
  readList,
  readName,
  readNumber,
  readText,
  readTextOrData,
  readToken,
  Unreadable,
} from './loose-values.js';
import { findFields, type Field, type Fields } from './tool-fields.js';

export const ACTIONS = ['delegate', 'get', 'list', 'wait', 'cancel', 'steer', 'answer', 'agents'] as const;
export const MODES = ['async', 'sync'] as const;
export const UNTILS = ['all', 'any'] as const;
export const STATUSES = ['queued', 'running', 'completed', 'failed', 'cancelled'] as const satisfies Status[];

export interface DelegateArguments {
  action: 'delegate';
  /** With a refusal, whatever could be read: `''` for a missing target or task. */
  call: DelegateCall;
  mode: (typeof MODES)[number];
  wait_seconds?: number;
  refusal?: Refusal;
}

export type ToolArguments =
  | DelegateArguments
  | { action: 'get'; delegation_id: string; offset: number }
  | { action: 'list'; status?: Status; cursor?: string }
  | { action: 'wait'; delegation_ids: string[]; until: (typeof UNTILS)[number]; wait_seconds?: number }
  | { action: 'cancel'; delegation_id: string }
  | { action: 'steer'; delegation_id: string; message: string }
  | { action: 'answer'; delegation_id: string; request_id: string; message: string }
  | { action: 'agents'; query?: string; cursor?: string }
  /** An unknown action, or a fault in one that starts nothing. */
  | { action: 'mistake'; refusal: Refusal };

const MODE_SYNONYMS: Record<string, (typeof MODES)[number]> = {
  asynchronous: 'async',
  background: 'async',
  synchronous: 'sync',
  blocking: 'sync',
  foreground: 'sync',
};

const STATUS_SYNONYMS: Record<string, Status | undefined> = {
  all: undefined,
  any: undefined,
  canceled: 'cancelled',
  complete: 'completed',
};

/** What a model meant by the arguments that it sent to the `delegate` tool. Never throws. */
export function readToolArguments(sent: unknown): ToolArguments {
  const fields = findFields(sent);
  if (!fields) {
    const refusal = malformed([
      'The arguments must be one whole JSON object, with target_agent_id and task.',
    ]);
    return { action: 'delegate', call: { target_agent_id: '', task: '' }, mode: 'async', refusal };
  }
  const form = openForm(fields);
  const action = form.optional('action', (value) => readChoice(value, ACTIONS)) ?? 'delegate';
  if (action === 'delegate' && form.faults.length === 0) return readDelegate(form, fields);
  const read = action === 'delegate' ? undefined : readOther(action, form);
  return read && form.faults.length === 0 ? read : { action: 'mistake', refusal: malformed(form.faults) };
}

function readDelegate(form: Form, fields: Fields): DelegateArguments {
  const paths = form.optional('share_in', readList) ?? [];
  const schema = decode(fields('result_schema'));
  const call = withoutUndefined({
    target_agent_id: form.required('target_agent_id', readName, 'name the agent to delegate to'),
    task: form.required('task', readText, 'say in plain text what the agent is to do'),
    context: form.optional('context', readTextOrData),
    result_schema: isObject(schema) && !isNothing(schema) ? schema : undefined,
    share_in: paths.length > 0 ? paths.map((path) => path.replace(/^(?:\.\/+)+/, '') || '.') : undefined,
    continues: form.optional('continues', readToken),
    timeout_seconds: form.optional('timeout_seconds', readNumber),
  });
  const mode = form.optional('mode', (value) => readChoice(value, MODES, MODE_SYNONYMS)) ?? 'async';
  const wait_seconds = mode === 'sync' ? form.optional('wait_seconds', readNumber) : undefined;

  if (call.task === '' && !isNothing(fields('delegation_id'))) {
    form.faults.push('To act on an existing delegation instead, set action to get, wait, cancel or steer.');
  }
  const refusal = form.faults.length > 0 ? malformed(form.faults) : schemaRefusal(schema);
  return withoutUndefined({ action: 'delegate', call, mode, wait_seconds, refusal });
}

function readOther(action: Exclude<(typeof ACTIONS)[number], 'delegate'>, form: Form): ToolArguments {
  const id = () => form.required('delegation_id', readToken, 'give the ID, which the action "list" shows');
  switch (action) {
    case 'get':
      return { action, delegation_id: id(), offset: Math.floor(form.optional('offset', readNumber) ?? 0) };
    case 'list':
      return withoutUndefined({
        action,
        status: form.optional('status', (value) => readChoice(value, STATUSES, STATUS_SYNONYMS)),
        cursor: form.optional('cursor', readToken),
      });
    case 'wait':
      return withoutUndefined({
        action,
        delegation_ids: (form.optional('delegation_ids', readList) ?? [])
          .flatMap((ids) => ids.split(/[,\n]/))
          .filter((each) => !isNothing(each)),
        until: form.optional('until', (value) => readChoice(value, UNTILS)) ?? 'all',
        wait_seconds: form.optional('wait_seconds', readNumber),
      });
    case 'cancel':
      return { action, delegation_id: id() };
    case 'steer':
      return {
        action,
        delegation_id: id(),
        message: form.required('message', readText, 'say what the agent should know'),
      };
    case 'answer':
      return {
        action,
        delegation_id: id(),
        request_id: form.required('request_id', readToken, 'give the ID of the question, from requests'),
        message: form.required('message', readText, 'give the answer'),
      };
    case 'agents':
      return withoutUndefined({
        action,
        query: form.optional('query', readToken),
        cursor: form.optional('cursor', readToken),
      });
  }
}

/** Reads fields and notes each fault, so that the model hears of all of them at once. */
interface Form {
  faults: string[];
  optional<Value>(field: Field, read: (value: unknown) => Value): Value | undefined;
  required(field: Field, read: (value: unknown) => string | undefined, advice: string): string;
}

function openForm(fields: Fields): Form {
  const faults: string[] = [];
  const optional: Form['optional'] = (field, read) => {
    try {
      return read(fields(field));
    } catch (error) {
      faults.push(
        `${field} ${error instanceof Unreadable ? error.message : `is unreadable: ${messageOf(error)}`}.`,
      );
      return undefined;
    }
  };
  const required: Form['required'] = (field, read, advice) => {
    const before = faults.length;
    const text = optional(field, read) ?? '';
    if (text.trim() === '' && faults.length === before) faults.push(`${field} is missing: ${advice}.`);
    return text;
  };
  return { faults, optional, required };
}

function schemaRefusal(schema: unknown): Refusal | undefined {
  if (isNothing(schema) || isObject(schema)) return undefined;
  return {
    error_code: 'invalid_schema',
    error:
      'result_schema is not a JSON object. Send a whole JSON Schema, such as {"type":"object"}, or leave it out.',
  };
}

function malformed(faults: string[]): Refusal {
  return { error_code: 'malformed_call', error: `${faults.join(' ')} Correct the call and send it again.` };
}

function withoutUndefined<const Shape extends object>(object: Shape): Shape {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as Shape;
}
