import { callsOf, type Message } from '../stored/message.js';
import { comparableJson } from '../text/json.js';

const TIMES = 3;

interface Exchange {
  tool: string;
  /** The tool, its arguments and its result. */
  key: string;
}

/**
 * The tools whose calls have just had equal results three times in a row, either call after call or reply after
 * reply. A series is reported only when it reaches three, so an agent that polls is told once.
 */
export function repeatedTools(transcript: Message[]): string[] {
  // A steer or a new task after the results starts afresh.
  if (transcript.at(-1)?.role !== 'tool') return [];
  const replies = lastExchanges(transcript, TIMES + 1);
  const repeated = whatRepeats(replies);
  if (repeated === undefined || repeated === whatRepeats(replies.slice(0, -1))) return [];
  return [...new Set(replies.at(-1)?.map(({ tool }) => tool))];
}

/** The key of the call, or else of the whole reply, that the last three have in common. */
function whatRepeats(replies: Exchange[][]): string | undefined {
  const byCall = replies.flat().map(({ key }) => key);
  const byReply = replies.map((exchanges) => JSON.stringify(exchanges.map(({ key }) => key).sort()));
  return [byCall, byReply]
    .find((keys) => keys.length >= TIMES && new Set(keys.slice(-TIMES)).size === 1)
    ?.at(-1);
}

/** The calls of the last replies with their results, back to the last reply that made none. */
function lastExchanges(transcript: Message[], count: number): Exchange[][] {
  const replies: Exchange[][] = [];
  const results = new Map<string, unknown>();
  for (let at = transcript.length - 1; at >= 0 && replies.length < count; at--) {
    const message = transcript[at];
    if (message?.role === 'tool') results.set(message.call_id, [message.text, message.images]);
    if (message?.role !== 'assistant') continue;
    const calls = callsOf(message.parts);
    if (calls.length === 0) break;
    replies.unshift(
      calls.map(({ tool, args_json, call_id }) => ({
        tool,
        key: JSON.stringify([tool, comparableJson(args_json), results.get(call_id)]),
      })),
    );
  }
  return replies;
}
