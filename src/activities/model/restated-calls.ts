import { comparableJson } from '../../core/text/json.js';

export interface StatedCall {
  /** The server's identifier for the call. Calls without one are all distinct. */
  identity: string | undefined;
  tool: string;
  json: string;
}

export const RESTATED = 'a tool call stated more than once';
const NO_ARGUMENTS = /^(\{\s*\})?$/;

/**
 * Removes the duplicates of calls that a stream sent more than once. A call is a duplicate if another has the same
 * identity and tool, and its arguments are equal to the other's, absent, empty, or a prefix of the next one's.
 * Different arguments mean a different call, because some servers give every call the same ID.
 */
export function withoutRestated<Call extends StatedCall>(calls: Call[]): Call[] {
  const groups = new Map<string, Call[]>();
  for (const call of calls) {
    if (!call.identity) continue;
    const key = JSON.stringify([call.identity, call.tool]);
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(call);
  }

  const restated = new Set<Call>();
  for (const group of groups.values()) {
    if (group.length === 1) continue;
    const filled = group.filter(({ json }) => !NO_ARGUMENTS.test(json.trim()));
    const finished = filled.filter(({ json }, index) => !isStartOf(json, filled[index + 1]?.json ?? ''));
    const firsts = new Map(finished.toReversed().map((call) => [comparableJson(call.json), call]));
    const kept = new Set(filled.length > 0 ? firsts.values() : group.slice(0, 1));
    for (const call of group) if (!kept.has(call)) restated.add(call);
  }
  return calls.filter((call) => !restated.has(call));
}

/**
 * Drops the copies of a call beyond the number that the server sent. An SDK gives a restated call a new ID,
 * so only the server's own pieces show that it is a copy. This never adds or changes a call.
 */
export function withoutExtraCopies<Call extends StatedCall>(calls: Call[], sent: StatedCall[]): Call[] {
  if (sent.length === 0 || calls.length <= sent.length) return calls;
  const keyOf = ({ tool, json }: StatedCall) => `${tool} ${comparableJson(json.trim() || '{}')}`;
  const left = new Map<string, number>();
  for (const key of sent.map(keyOf)) left.set(key, (left.get(key) ?? 0) + 1);
  return calls.filter((call) => {
    const key = keyOf(call);
    const count = left.get(key);
    if (count) left.set(key, count - 1);
    return count !== 0;
  });
}

function isStartOf(text: string, longer: string): boolean {
  return longer.length > text.length && longer.startsWith(text);
}
