import { nameKey } from '../core/agent.js';
import type { Refusal } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import { agentOf, isTainted, workspaceOf } from '../core/fold/state.js';
import { toTranscript } from '../core/fold/transcript.js';
import { INHERITED_BYTES, KIB } from '../core/limits/limits.js';
import type { Predecessor } from '../core/stored/request.js';
import { byteLength, quote } from '../core/text/text.js';
import { readJournal } from '../history/read.js';
import type { Caller } from './caller.js';
import { find } from './find.js';

export interface Inheritance {
  predecessor: Predecessor;
  chunks: string[];
}

/** At up to three bytes a character, a chunk stays well within a payload. */
const CHUNK_CHARS = 256 * KIB;

/** Copies what `continues` carries over, so that the new delegation outlives its predecessor's retention. */
export async function inherit(caller: Caller, id: string, target: string): Promise<Inheritance | Refusal> {
  const located = await find(caller, id, 'act');
  const { delegation_id } = located.row;
  if (!isFinished(located.row)) {
    const error = `Delegation ${delegation_id} has not finished, so it cannot be continued. Steer it, or wait for it.`;
    return { error_code: 'malformed_call', error };
  }

  const journal = await readJournal(caller.client, located.execution);
  const agent = agentOf(journal)?.name;
  if (nameKey(agent ?? journal.request.target_agent_id) !== nameKey(target)) {
    const owner = agent === undefined ? 'another agent' : `the agent ${quote(agent)}`;
    const error = `Delegation ${delegation_id} belongs to ${owner}, and only the same agent can continue it.`;
    return { error_code: 'malformed_call', error };
  }

  const json = JSON.stringify(toTranscript(journal).filter(({ role }) => role !== 'system'));
  if (byteLength(json) > INHERITED_BYTES) {
    const error = `The transcript is over the limit of ${INHERITED_BYTES} bytes. Start anew, with its result as context.`;
    return { error_code: 'limit_exceeded', error };
  }
  const chunks = Array.from({ length: Math.ceil(json.length / CHUNK_CHARS) }, (_, index) =>
    json.slice(index * CHUNK_CHARS, (index + 1) * CHUNK_CHARS),
  );
  const [tainted, workspace] = [isTainted(journal), workspaceOf(journal)];
  return { predecessor: { delegation_id, tainted, workspace, chunks: chunks.length }, chunks };
}
