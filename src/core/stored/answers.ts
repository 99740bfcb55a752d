import { isObject } from '../text/json.js';

/** How a request ended. It is `withdrawn` when the delegation that asked ends first. */
export type AnswerOutcome = 'approved' | 'denied' | 'answered' | 'expired' | 'withdrawn';

export interface Answer {
  request_id: string;
  outcome: AnswerOutcome;
  /** Who answered, in the host's words. */
  by: string | null;
  /** The answer to a question, or the reason for a denial. */
  text: string;
  tainted: boolean;
}

/** What a host sends. A workflow cannot see when a signal came, so the host says when it answered. */
export interface AnswerSignal extends Answer {
  at: string;
}

/**
 * Reads the answer in a signal. An operator can send one by hand, so a malformed signal is ignored instead of
 * throwing.
 */
export function readAnswer(signal: unknown): AnswerSignal | undefined {
  if (!isObject(signal)) return undefined;
  const { request_id, outcome, by, text, tainted, at } = signal;
  const time = typeof at === 'string' ? Date.parse(at) : NaN;
  if (typeof request_id !== 'string' || Number.isNaN(time)) return undefined;
  if (outcome !== 'approved' && outcome !== 'denied' && outcome !== 'answered') return undefined;
  return {
    request_id,
    outcome,
    by: typeof by === 'string' ? by : null,
    text: typeof text === 'string' ? text : '',
    tainted: tainted !== false,
    at: new Date(time).toISOString(),
  };
}
