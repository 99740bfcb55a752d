/** Reads the settings that only an operator can give an agent: grants, and limits on shared files. */
import type { Ceiling } from '../../core/agent.js';
import { DEFAULT_LIMITS, type Limits } from '../../core/limits/limits.js';
import { type Grant, grantSchema } from '../../core/public-data.js';
import { quote } from '../../core/text/text.js';
import { compileSchema } from '../../json-schema/compile-schema.js';
import { alternatives, check, checkFields, type Place } from './place.js';
import { SHARE_IN } from './shapes.js';

/** A grant that names no known tool or agent lets nothing through, so it is only a warning. */
export function readGrants(
  written: unknown[],
  place: Place,
  known: { tools: string[]; agents: string[] },
): Grant[] {
  return written.flatMap((entry, index) => {
    const grant = check(grantSchema, entry, place.at(index));
    if (!grant) return [];
    const { tool, agent, args_schema } = grant;
    const compiled = args_schema && compileSchema(args_schema);
    if (compiled && 'error' in compiled) place.at(index, 'args_schema').error(compiled.error);
    if (tool.includes('*') || (!known.tools.includes(tool) && !/^mcp__.+__./.test(tool))) {
      place.at(index, 'tool').warn(`no tool is named ${quote(tool)}. ${alternatives(tool, known.tools)}`);
    }
    if (agent !== undefined && !known.agents.includes(agent)) {
      place
        .at(index, 'agent')
        .warn(`no agent is named ${quote(agent)}. ${alternatives(agent, known.agents)}`);
    }
    return [grant];
  });
}

export function readCeiling(
  written: Record<string, unknown> | undefined,
  place: Place,
  limits: Limits,
): Ceiling | undefined {
  if (!written) return undefined;
  const {
    allow = [],
    ignore = [],
    gitignore,
    maxFiles = Infinity,
    maxBytes,
  } = checkFields(SHARE_IN, written, place);
  if (written.allow === undefined) place.at('allow').error('is missing. List globs, such as ["docs/**"].');
  // A ceiling may go above the default size, but not above one that the operator has set under `limits`.
  const mostBytes = limits.maxBytes === DEFAULT_LIMITS.maxBytes ? Infinity : limits.maxBytes;
  return {
    allow,
    ...(ignore.length > 0 && { ignore }),
    ...(gitignore && { gitignore }),
    max_files: Math.min(maxFiles, limits.maxFiles),
    max_bytes: Math.min(maxBytes ?? limits.maxBytes, mostBytes),
  };
}
