/** Finds the `delegate` tool's fields in whatever a model sent. */
import { nameKey } from '../agent.js';
import { isObject } from '../text/json.js';
import { decode, isEmpty } from './loose-values.js';

/** Each field, with the names that other delegation tools use for it. Case and separators do not matter. */
const ALIASES = {
  action: [],
  target_agent_id: [
    'target_agent',
    'target',
    'agent',
    'agent_key',
    'agent_name',
    'agent_type',
    'agent_id',
    'subagent',
    'subagent_type',
    'subagent_name',
    'coworker',
    'worker',
  ],
  task: ['prompt', 'instructions', 'instruction', 'goal', 'task_description', 'description'],
  context: [],
  result_schema: ['output_schema', 'response_schema', 'schema'],
  share_in: ['inputs', 'input_files', 'files', 'paths', 'attachments'],
  continues: [],
  mode: [],
  timeout_seconds: ['timeout'],
  delegation_id: ['id', 'task_id', 'job_id', 'delegation_ids'],
  delegation_ids: ['ids', 'task_ids', 'delegation_id', 'id'],
  offset: [],
  status: [],
  cursor: ['next_cursor'],
  query: ['search'],
  until: [],
  wait_seconds: [],
  request_id: [],
  message: ['text', 'answer'],
} satisfies Record<string, string[]>;

/** Keys under which some models nest all of their arguments. */
const ENVELOPES = ['arguments', 'args', 'input', 'parameters', 'params', 'properties'];

export type Field = keyof typeof ALIASES;
export type Fields = (field: Field) => unknown;

/** A look-up of each field's value, or `undefined` when `sent` holds no object of arguments. */
export function findFields(sent: unknown): Fields | undefined {
  const object = openEnvelope(decode(sent));
  if (!isObject(object)) return undefined;
  const byKey = new Map(Object.entries(object).map(([key, value]) => [nameKey(key), value]));
  return (field) => {
    const others = [field, ...ALIASES[field]].map((name) => byKey.get(nameKey(name)));
    return [object[field], ...others].find((value) => !isEmpty(value)) ?? object[field];
  };
}

function openEnvelope(value: unknown): unknown {
  if (Array.isArray(value) && value.length === 1) return decode(value[0]);
  if (!isObject(value)) return value;
  const [key, ...others] = Object.keys(value).filter((name) => name !== 'name');
  return key !== undefined && others.length === 0 && ENVELOPES.includes(key) ? decode(value[key]) : value;
}
