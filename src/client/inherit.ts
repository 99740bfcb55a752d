import { nameKey } from '../core/agent.js';
import { prefixOf, reasoningFrom } from '../core/context/context.js';
import type { Refusal } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import { agentOf, isTainted, refusedOf, workspaceOf } from '../core/fold/state.js';
import { toTranscript } from '../core/fold/transcript.js';
import { INHERITED_BYTES, KIB } from '../core/limits/limits.js';
import { FIRST_FORMAT } from '../core/stored/format.js';
import { first, type Journal } from '../core/stored/journal.js';
import { imagesOf } from '../core/stored/message.js';
import type { InheritedContext, Predecessor } from '../core/stored/request.js';
import { byteLength, quote } from '../core/text/text.js';
import { readJournal } from '../history/read.js';
import { sha256 } from '../store/sha256.js';
import type { Caller } from './caller.js';
import { find } from './find.js';

export interface Inheritance {
  predecessor: Predecessor;
  chunks: string[];
  /** The oldest format that may read the chunks. */
  format: number;
}

/** At up to three bytes a character, a chunk stays well within a payload. */
const CHUNK_CHARS = 256 * KIB;

/** Copies what `continues` carries over, so that the new delegation outlives its predecessor's retention. */
export async function inherit(
  caller: Caller,
  id: string,
  target: string,
  skipped: string[] = [],
): Promise<Inheritance | Refusal> {
  const located = await find(caller, id, 'act');
  const { delegation_id } = located.row;
  if (skipped.includes(delegation_id)) {
    return { error_code: 'malformed_call', error: `Delegation ${delegation_id} never ran. Start anew.` };
  }
  if (!isFinished(located.row)) {
    const error = `Delegation ${delegation_id} has not finished, so it cannot be continued. Steer it, or wait for it.`;
    return { error_code: 'malformed_call', error };
  }

  const journal = await readJournal(caller.client, located.execution);
  const earlier = skippedPredecessor(journal);
  if (earlier !== undefined) return inherit(caller, earlier, target, [...skipped, delegation_id]);
  const agent = agentOf(journal)?.name;
  if (nameKey(agent ?? journal.request.target_agent_id) !== nameKey(target)) {
    const owner = agent === undefined ? 'another agent' : `the agent ${quote(agent)}`;
    const error = `Delegation ${delegation_id} belongs to ${owner}, and only the same agent can continue it. Name that agent, or start anew.`;
    return { error_code: 'malformed_call', error };
  }

  // A refused delegation has no transcript of its own, and passes on the one that it was given.
  const transcript = refusedOf(journal) ? (journal.inherited ?? []) : toTranscript(journal);
  const json = JSON.stringify(transcript.filter(({ role }) => role !== 'system'));
  if (byteLength(json) > INHERITED_BYTES) {
    const error = `The transcript is over the limit of ${INHERITED_BYTES} bytes. Start anew, with its result as context.`;
    return { error_code: 'limit_exceeded', error };
  }
  const chunks = Array.from({ length: Math.ceil(json.length / CHUNK_CHARS) }, (_, index) =>
    json.slice(index * CHUNK_CHARS, (index + 1) * CHUNK_CHARS),
  );
  const [tainted, workspace] = [isTainted(journal), workspaceOf(journal)];
  return {
    predecessor: { delegation_id, tainted, workspace, chunks: chunks.length, context: contextOf(journal) },
    chunks,
    format: transcript.some((message) => imagesOf(message).length > 0) ? 2 : FIRST_FORMAT,
  };
}

/** The delegation that this one was to continue, if it ended before it had that one's transcript. */
function skippedPredecessor({ request, inherited }: Journal): string | undefined {
  return inherited ? undefined : (request.continues?.delegation_id ?? request.meant_to_continue);
}

function contextOf(journal: Journal): InheritedContext | undefined {
  const agent = first(journal, 'resolved')?.agent;
  if (!agent) return journal.request.continues?.context;
  return { prefix_hash: sha256(prefixOf(agent)), reasoning_from: reasoningFrom(journal) };
}
