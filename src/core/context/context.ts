/** What the model is sent. It is a fold of its own, because the stored transcript never changes. */
import { toTranscript } from '../fold/transcript.js';
import { first, type Journal, type ResolvedAgent } from '../stored/journal.js';
import type { Message } from '../stored/message.js';
import { canonicalJson } from '../text/json.js';
import { withoutSignedReasoning } from './signed-reasoning.js';

export function toContext(journal: Journal): Message[] {
  const from = reasoningFrom(journal);
  // The system prompt comes first, and is not counted.
  return toTranscript(journal).map((message, index) =>
    message.role === 'assistant' && index <= from
      ? { ...message, parts: withoutSignedReasoning(message.parts) }
      : message,
  );
}

/** The first message whose signed reasoning still follows exactly what it followed when it was written. */
export function reasoningFrom(journal: Journal): number {
  if (first(journal, 'resolved')?.prefix_changed) return journal.inherited?.length ?? 0;
  return journal.request.continues?.context?.reasoning_from ?? 0;
}

/** Everything that a request holds before its messages, as text to hash. */
export function prefixOf({ provider, model, system, tools }: ResolvedAgent): string {
  const declared = tools.map(({ name, description, input_schema }) => [name, description, input_schema]);
  return canonicalJson([provider, model, system, declared]);
}
