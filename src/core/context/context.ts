/**
 * Builds the messages that the model is sent. The stored transcript never changes: compaction and dropped reasoning
 * only change this view of it.
 */
import { toTranscript } from '../fold/transcript.js';
import type { ContextState } from '../stored/context-state.js';
import { all, first, type Journal, type ResolvedAgent } from '../stored/journal.js';
import type { Message } from '../stored/message.js';
import { canonicalJson } from '../text/json.js';
import { withoutSignedReasoning } from './signed-reasoning.js';
import { cutMiddle } from './tokens.js';

export interface Context {
  system: Message[];
  /** The whole transcript after the system prompt. The indexes in `state` point into it. */
  messages: Message[];
  taskAt: number;
  /** The task and every steer of this run, which are always sent word for word. */
  pinned: Set<number>;
  state: ContextState;
}

const UNCOMPACTED: ContextState = {
  reasoning_from: 0,
  cleared_before: 0,
  summarized_before: 0,
  summary: '',
  kept: [],
  cuts: {},
};
const SUMMARY_REQUESTED: Message = { role: 'user', text: 'Summarize the earlier conversation.' };
const AFTER_SUMMARY: Message = {
  role: 'user',
  text: 'Your summary stands in for the earlier steps, which no longer fit the context window. Go on from there.',
};

export function contextOf(journal: Journal): Context {
  const transcript = toTranscript(journal);
  const messages = transcript.filter(({ role }) => role !== 'system');
  const taskAt = journal.inherited?.length ?? 0;
  const steers = new Set(all(journal, 'steered').map(({ text }) => text));
  const pinned = messages.flatMap((message, index) =>
    index === taskAt || (index > taskAt && message.role === 'user' && steers.has(message.text))
      ? [index]
      : [],
  );
  return {
    system: transcript.filter(({ role }) => role === 'system'),
    messages,
    taskAt,
    pinned: new Set(pinned),
    state: stateOf(journal),
  };
}

export function stateOf(journal: Journal): ContextState {
  const { prefix_hash, ...inherited } = journal.request.continues?.context ?? {};
  // A 0.1 host does not say which messages were tasks and steers, so every user's message counts as one.
  const kept = (journal.inherited ?? []).flatMap(({ role }, index) => (role === 'user' ? [index] : []));
  const state = { ...UNCOMPACTED, kept, ...inherited };
  if (first(journal, 'resolved')?.prefix_changed) state.reasoning_from = journal.inherited?.length ?? 0;
  return all(journal, 'compacted').reduce((before, { changes }) => ({ ...before, ...changes }), state);
}

export function withChanges(context: Context, changes: Partial<ContextState>): Context {
  return { ...context, state: { ...context.state, ...changes } };
}

/** The messages to send. */
export function render(context: Context): Message[] {
  const { system, state } = context;
  if (state.summarized_before === 0) return [...system, ...shownBetween(context, 0)];
  const kept = keptBefore(context, state.summarized_before).flatMap((index) => context.messages[index] ?? []);
  // The summary is the model's own reply. As a user's message it would lend authority to what the tools returned.
  const summary: Message = { role: 'assistant', parts: [{ type: 'text', text: state.summary }] };
  return [
    ...system,
    ...(kept.length > 0 ? kept : [SUMMARY_REQUESTED]),
    summary,
    AFTER_SUMMARY,
    ...shownBetween(context, state.summarized_before),
  ];
}

/** The indexes of the messages before `end` that are still sent verbatim. */
export function keptBefore({ pinned, state }: Context, end: number): number[] {
  return [...state.kept, ...pinned].filter((index) => index < end);
}

export function shownBetween({ messages, state }: Context, start: number, end?: number): Message[] {
  return messages.slice(start, end).map((message, offset) => {
    const index = start + offset;
    if (message.role === 'assistant' && index < state.reasoning_from) {
      return { ...message, parts: withoutSignedReasoning(message.parts) };
    }
    if (message.role !== 'tool') return message;
    return index < state.cleared_before ? cleared(message) : cut(message, state.cuts[index]);
  });
}

type Result = Extract<Message, { role: 'tool' }>;

function cleared(result: Result): Result {
  const { images = [], ...rest } = result;
  const pictures = images.length > 0 ? ' and pictures' : '';
  const note = `[This result of ${result.tool} was cleared to make room. It had ${result.text.length} characters${pictures}.]`;
  return pictures || note.length < result.text.length ? { ...rest, text: note } : result;
}

function cut(result: Result, to: ContextState['cuts'][number] | undefined): Result {
  if (!to) return result;
  const { images = [], ...rest } = result;
  const text = cutMiddle(result.text, to.chars);
  if (images.length <= to.images) return { ...result, text };
  const note = `[${images.length - to.images} of its pictures were left out to fit the context window.]`;
  return { ...rest, text: `${text}\n${note}`, ...(to.images > 0 && { images: images.slice(0, to.images) }) };
}

/** Everything that a request holds before its messages, as text to hash. */
export function prefixOf({ provider, model, system, tools }: ResolvedAgent): string {
  const declared = tools.map(({ name, description, input_schema }) => [name, description, input_schema]);
  return canonicalJson([provider, model, system, declared]);
}
