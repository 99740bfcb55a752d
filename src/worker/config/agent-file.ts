import { distance } from 'fastest-levenshtein';
import { nameKey } from '../../core/agent.js';
import { MAX_LIMITS } from '../../core/limits/limits.js';
import { readFrontmatter, type Vocabulary } from './frontmatter.js';
import { check, type Fields, nearest, type Place } from './place.js';
import { AGENT, AGENT_NUMBERS } from './shapes.js';
import { readNames, readToolList, readToolSwitches } from './tool-list.js';

export type AgentFields = Fields<typeof AGENT>;

const THOUSANDS = /^[1-9]\d{0,2}([,_ ]\d{3})+$/;
const RESTRICTIONS = ['tools', 'disallowedTools', 'callers'] as const;
/**
 * Keys that only the configuration may set. With `providerOptions`, a file could make the provider call servers
 * that the gate never sees.
 */
const OPERATOR_ONLY = ['grants', 'shareIn', 'providerOptions', 'mcpServers', 'hooks'];
/** Claude Code's keys that have no meaning here. */
const NOT_SUPPORTED = ['permissionMode', 'skills', 'memory', 'background', 'effort', 'isolation'];
const KEYS = new Map([
  ...[...Object.keys(AGENT), ...OPERATOR_ONLY, ...NOT_SUPPORTED, 'color'].map(
    (key) => [nameKey(key), key] as const,
  ),
  ['allowedtools', 'tools'],
  ['deniedtools', 'disallowedTools'],
]);

/**
 * A misspelt restriction still applies, because ignoring it would give the agent more access than its author meant.
 */
function keyOf(written: string): string | undefined {
  const key = nameKey(written);
  return (
    KEYS.get(key) ?? RESTRICTIONS.find((name) => distance(key, nameKey(name)) <= (key.length > 8 ? 2 : 1))
  );
}

const VOCABULARY: Vocabulary = {
  isKnown: (key) => KEYS.has(key),
  isRestriction: (key) => RESTRICTIONS.some((name) => name === keyOf(key)),
};

/**
 * The agent that a Markdown file defines, or `undefined` when it has no frontmatter.
 * Throws when the file is meant as an agent and cannot be one.
 */
export function readAgentFile(
  text: string,
  fileName: string,
  place: Place,
): (AgentFields & { name: string }) | undefined {
  const frontmatter = readFrontmatter(text, VOCABULARY);
  if (!frontmatter) return undefined;
  const values = new Map<string, unknown[]>();
  for (const [written, value] of frontmatter.entries) {
    const key = keyOf(written) ?? written;
    values.set(key, [...(values.get(key) ?? []), value ?? '']);
  }
  if (!values.has('name') && !values.has('description')) {
    throw new Error('its frontmatter has neither a name nor a description.');
  }

  const fields: AgentFields = {};
  const deniedAll: AgentFields = {};
  for (const [key, [value, ...repeats]] of values) {
    const at = place.at(key);
    const differs = repeats.some((repeat) => JSON.stringify(repeat) !== JSON.stringify(value));
    if (VOCABULARY.isRestriction(key)) {
      const restriction = differs ? undefined : readRestriction(key, value);
      const denied = [...(fields.disallowedTools ?? []), ...(restriction?.disallowedTools ?? [])];
      Object.assign(fields, restriction, denied.length ? { disallowedTools: denied } : {});
      if (!restriction) {
        Object.assign(deniedAll, denyAll(key, differs ? 'is given twice' : 'is not a list of names', at));
      }
    } else {
      if (differs) at.warn('is given twice. The first is used.');
      Object.assign(fields, readField(key, value, at));
    }
  }

  const name = check(AGENT.name, fields.name ?? fileName, place.at('name'));
  if (name === undefined) throw new Error('it has no usable name.');
  if (!fields.description) {
    place.at('description').warn('is missing, so a model cannot tell when to use the agent.');
  }
  const instructions = [fields.instructions, frontmatter.body].filter(Boolean).join('\n\n');
  if (!instructions) {
    place.warn('has no instructions below its frontmatter, so its description is used instead.');
  }
  return { ...fields, ...deniedAll, name, instructions: instructions || (fields.description ?? '') };
}

function readRestriction(key: string, value: unknown): AgentFields | undefined {
  if (value === '' && key !== 'disallowedTools') return undefined;
  const names = key === 'callers' ? readNames(value) : readToolList(value);
  if (names) return { [key]: names };
  return key === 'tools' ? readToolSwitches(value) : undefined;
}

function denyAll(key: string, cause: string, place: Place): AgentFields {
  const effect = key === 'callers' ? 'nobody may use the agent' : 'the agent has no tools';
  place.warn(`${cause}, so ${effect}. Write it once, as in ${key}: [one, another].`);
  if (key === 'callers') return { callers: [] };
  return key === 'tools' ? { tools: [] } : { disallowedTools: ['*'] };
}

function readField(key: string, value: unknown, place: Place): AgentFields {
  if (['name', 'description', 'instructions', 'model'].includes(key)) {
    if (typeof value === 'string') return value.trim() ? { [key]: value.trim() } : {};
    place.warn('is not text, so it is ignored.');
  } else if (Object.hasOwn(AGENT_NUMBERS, key)) {
    return readNumber(key as keyof typeof AGENT_NUMBERS, value, place);
  } else if (key === 'compaction') {
    const word = typeof value === 'string' || typeof value === 'boolean' ? String(value).trim() : '';
    if (/^(true|yes|on|false|no|off)$/i.test(word)) return { compaction: /^(true|yes|on)$/i.test(word) };
    place.warn('is neither true nor false, so it is ignored.');
  } else if (key === 'delegates') {
    const delegates = readNames(value);
    if (delegates) return { delegates };
    place.warn('is not a list of names, so it is ignored.');
  } else if (OPERATOR_ONLY.includes(key)) {
    place.warn('is ignored: an agent file cannot grant itself anything, nor start a command.');
  } else if (NOT_SUPPORTED.includes(key)) {
    place.warn('is not supported, so it is ignored.');
  } else if (key !== 'color') {
    const meant = nearest(key, Object.keys(AGENT));
    place.warn(`unknown key, ignored.${meant ? ` Did you mean "${meant}"?` : ''}`);
  }
  return {};
}

function readNumber(key: keyof typeof AGENT_NUMBERS, value: unknown, place: Place): AgentFields {
  const text = typeof value === 'string' ? value.trim() : '';
  const number = text ? Number(THOUSANDS.test(text) ? text.replace(/\D/g, '') : text) : NaN;
  const most = key === 'maxTurns' || key === 'timeoutSeconds' ? MAX_LIMITS[key] : Infinity;
  if (number > most) {
    place.warn(`is lowered to ${most}, the most that is allowed.`);
    return { [key]: most };
  }
  const { error } = AGENT_NUMBERS[key].safeParse(number);
  if (!error) return { [key]: number };
  // The other numbers have a default to fall back on. Without this one, the agent would have no limit.
  if (key === 'costBudgetUsd') throw new Error('its costBudgetUsd is not a number above 0, such as 0.50.');
  place.warn(
    `${Number.isNaN(number) ? 'is not a number' : (error.issues[0]?.message ?? '')}, so it is ignored.`,
  );
  return {};
}
