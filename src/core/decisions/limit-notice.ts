/** When to tell an agent that a limit is near, so that it can report before the limit ends it. */
import { likelyTokens } from '../context/tokens.js';
import { costOfInput } from '../cost.js';
import { waitedMs } from '../fold/requests.js';
import { deadlineOf, keptReplies } from '../fold/state.js';
import { all, type Journal, type LimitNotice, resolvedOf } from '../stored/journal.js';
import type { Message } from '../stored/message.js';
import { tokensOf } from '../usage.js';

/** The deadline is always near during the last 15% of the time allowed, or the last 10 minutes if that is shorter. */
const LAST = { share: 0.15, mostMs: 10 * 60_000 };

export interface NoticeInput {
  now: number;
  tokensLeft: number;
  usdLeft: number;
  /** Of the request that is about to be sent. */
  messages: Message[];
}

export function noticeGiven(journal: Journal): LimitNotice | undefined {
  return all(journal, 'replied').find(({ notice }) => notice)?.notice;
}

/** A limit is near when one more step like the last ones, and then a report, might not fit within it. */
export function noticeDue(
  journal: Journal,
  { now, tokensLeft, usdLeft, messages }: NoticeInput,
): LimitNotice | undefined {
  if (noticeGiven(journal)) return undefined;
  const recent = keptReplies(journal).slice(-3);
  const latest = recent.at(-1);
  const inputCost = (sent: Message[]): number =>
    costOfInput(likelyTokens(sent), resolvedOf(journal).agent.model_info);
  if (!latest) {
    if (likelyTokens(messages) >= tokensLeft) return 'tokens';
    return inputCost(messages) >= usdLeft ? 'cost' : undefined;
  }
  const results = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  if (tokensLeft <= 2.5 * (tokensOf(latest.usage) + likelyTokens(results))) return 'tokens';
  if (usdLeft <= 2.5 * ((latest.cost_usd ?? 0) + inputCost(results))) return 'cost';

  const ends = [...recent.slice(1).map(({ clock }) => Date.parse(clock)), now];
  const slowestStep = Math.max(
    ...recent.map(
      ({ clock, step }, index) => (ends[index] ?? now) - Date.parse(clock) - waitedMs(journal, step),
    ),
  );
  const slowestReply = Math.max(...recent.map(({ at, clock }) => Date.parse(at) - Date.parse(clock)));
  const deadline = Date.parse(deadlineOf(journal));
  const allowed = deadline - Date.parse(resolvedOf(journal).at) - waitedMs(journal);
  const needed = Math.max(1.25 * (slowestStep + slowestReply), Math.min(allowed * LAST.share, LAST.mostMs));
  return deadline - now <= needed ? 'time' : undefined;
}
