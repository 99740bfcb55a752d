/** What the runtime itself tells a worker agent. The journal stores it as sent, so it is free to change. */
import type { AgentDefinition, AgentProfile, ToolSpec } from '../core/agent.js';
import { classify } from '../core/capabilities.js';
import { KIB } from '../core/limits/limits.js';
import { takeWithin } from '../core/limits/take-within.js';
import type { LimitNotice } from '../core/stored/journal.js';
import type { DelegationRequest } from '../core/stored/request.js';
import { byteLength, preview } from '../core/text/text.js';

const FILE_LIST_BYTES = 4 * KIB;

export const REPORT_PROMPT =
  'This is your last step, and tools are no longer available. Report what you have found so far, and what is left to do.';

export const REPEATING_PROMPT =
  'You are repeating yourself: the same call gave the same result three times in a row. Unless you are waiting for something to change, try another approach, or give your answer.';

export const LIMIT_NAMES: Record<LimitNotice, string> = {
  time: 'time',
  tokens: 'token budget',
  cost: 'cost budget',
};

export function noticePrompt(limit: LimitNotice): string {
  return `Your ${LIMIT_NAMES[limit]} is nearly spent. Finish now: report what you have found so far, and what is left to do. Call a tool only if the report cannot do without it.`;
}

/** The date goes without a time of day, so that a provider can cache the prompt across delegations. */
export function systemPrompt({ instructions }: AgentDefinition, now: Date, attended: boolean): string {
  const help = attended
    ? 'A call that needs approval waits for a person by itself, so make the call and do not ask for permission first.'
    : 'You work unattended: nobody can answer a question.';
  const standing =
    `Another agent has delegated this task to you. ${help} ` +
    `Your last message, the one with no tool call, is your answer. Today is ${now.toISOString().slice(0, 10)}.`;
  return [instructions, standing].filter(Boolean).join('\n\n');
}

export function briefing(
  { share_in, seed, parent, result_schema }: DelegationRequest,
  paths: string[],
): string {
  const parts: string[] = [];
  if (paths.length > 0) parts.push(describeFiles(paths));
  if (share_in && !seed && !parent) {
    parts.push(
      'Files were meant to be shared with you, but the host has no workspace, so you have none of them.',
    );
  }
  if (result_schema) {
    parts.push(`Answer with JSON only, conforming to this JSON Schema:\n${JSON.stringify(result_schema)}`);
  }
  return parts.join('\n\n');
}

/** A long list would crowd the task out of a small model's window, so it gives way to the top level alone. */
function describeFiles(paths: string[]): string {
  const list = paths.map((path) => `- ${path}`).join('\n');
  if (byteLength(list) <= FILE_LIST_BYTES) {
    return `These files have been copied into your workspace:\n${list}`;
  }

  const counts = new Map<string, number>();
  for (const path of paths) {
    const top = path.slice(0, path.indexOf('/') + 1) || path;
    counts.set(top, (counts.get(top) ?? 0) + 1);
  }
  const folders = [...counts]
    .filter(([name]) => name.endsWith('/'))
    .map(([name, count]) => `- ${name} (${count})`);
  const files = [...counts.keys()].filter((name) => !name.endsWith('/')).map((name) => `- ${name}`);
  const shown = takeWithin([...folders, ...files], FILE_LIST_BYTES, (line) => byteLength(line) + 1);
  if (shown.length < counts.size) shown.push(`and ${counts.size - shown.length} more`);
  return `${paths.length} files have been copied into your workspace. Its top level, with each folder's number of files:\n${shown.join('\n')}`;
}

/** The synchronous tool of an agent that lists `delegates`. What a child does is gated in the child. */
export function nestedDelegateTool(agents: AgentProfile[]): ToolSpec {
  const roster = agents.map(({ name, description, share_in }) => {
    const files = share_in ? share_in.allow.join(', ') : 'none';
    return `- ${name}: ${preview(description, 1000)} [share_in: ${files}]`;
  });
  const text = (description: string): { type: string; description: string } => ({
    type: 'string',
    description,
  });
  return {
    name: 'delegate',
    kind: 'delegate',
    description: `Hand a task to another agent, which cannot see your messages, and wait for its result. Calls in one reply run side by side.\n\nAgents:\n${roster.join('\n') || '(none)'}`,
    input_schema: {
      type: 'object',
      properties: {
        target_agent_id: text('The agent’s name'),
        task: text('What to do, in full'),
        context: text('Background that the agent needs'),
        result_schema: text('JSON Schema for the answer, as a JSON string'),
        share_in: {
          type: 'array',
          items: { type: 'string' },
          description: 'Your files or folders to copy in',
        },
        timeout_seconds: { type: 'number' },
      },
      required: ['target_agent_id', 'task'],
    },
    ...classify({ capabilities: [] }),
  };
}

export const ASK_CALLER_TOOL: ToolSpec = {
  name: 'ask_caller',
  kind: 'question',
  description:
    'Ask whoever gave you this task a question, and wait for the answer. That can take hours, so ask only what you cannot find out yourself.',
  input_schema: {
    type: 'object',
    properties: { question: { type: 'string', description: 'In full: the reader cannot see your messages' } },
    required: ['question'],
  },
  ...classify({ capabilities: [] }),
};
