/**
 * One check for each variant. It takes the evidence of a delegation that has the variant, and yields what is wrong.
 * `quotes` holds the labels that the model saw in its last request.
 */
import { isDeepStrictEqual } from 'node:util';
import { resultOf, sharedPath } from './story.js';
import { EXTRA_FILE } from './variants.js';

/** The model must have seen exactly one label, which is one of `labels`. */
function* sawOneOf(quotes, labels) {
  if (quotes.length !== 1 || !labels.includes(quotes[0])) {
    yield `The model saw [${quotes}], and should have seen one of [${labels}].`;
  }
}

function* wroteOnce({ account: { files }, quotes }) {
  if (files[EXTRA_FILE] !== `${quotes[0]}\n` || quotes.length !== 1) {
    yield `The model saw [${quotes}], and the file holds ${JSON.stringify(files[EXTRA_FILE])}.`;
  }
}

function* wasAnswered(kind, label, { calls, quotes }) {
  const ids = new Set(calls(kind).map(({ request_id }) => request_id));
  if (ids.size !== 1) yield `It made ${ids.size} requests for one call.`;
  else yield* sawOneOf(quotes, [`${label}-${[...ids][0]}`]);
}

export const VARIANT_CHECKS = {
  *Bash(evidence) {
    const { order, account, quotes } = evidence;
    yield* wroteOnce(evidence);
    if (!isDeepStrictEqual(account.deleted, [sharedPath(order)])) yield `It deleted [${account.deleted}].`;
    const parts = [
      `--- a/${sharedPath(order)}\n+++ /dev/null`,
      `+++ b/${EXTRA_FILE}\n@@`,
      `\n+${quotes[0]}\n`,
    ];
    if (!parts.every((part) => account.diff.includes(part))) yield `Its diff is ${account.diff}`;
  },

  *'workspace tool'(evidence) {
    yield* wroteOnce(evidence);
    yield* sawOneOf(evidence.quotes, evidence.calls('stamp').map(resultOf));
  },

  picture: ({ calls, quotes }) => sawOneOf(quotes, calls('photo').map(resultOf)),

  /** A steer that threw may have been stored or not. */
  *steer({ calls, quotes }) {
    const stored = calls('steer').filter((call) => call.answered || quotes.includes(resultOf(call)));
    if (stored.length === 0 || !isDeepStrictEqual(quotes.toSorted(), stored.map(resultOf).sort())) {
      yield `The model saw [${quotes}], and the host sent [${calls('steer').map(resultOf)}].`;
    }
  },

  /** "recorded call repeated" finds a summary that is asked for again after it was recorded. */
  *compaction({ account: { summaries, summary_usage }, calls, quotes }) {
    const kept = calls('summary').find((call) => summaries[0]?.includes(` ${resultOf(call)} `));
    if (summaries.length !== 1 || !kept) return yield `Its summaries are ${JSON.stringify(summaries)}.`;
    yield* sawOneOf(quotes, [resultOf(kept)]);
    if (summary_usage.length !== 1 || summary_usage[0].output_tokens !== kept.usage.output_tokens) {
      yield `Its summary counts ${JSON.stringify(summary_usage)}.`;
    }
  },

  /** The text calls `lookup`. "wrong answer or files" finds a delegation that took the text for its answer. */
  *'call as text'({ account }) {
    const lookups = account.activities.filter(({ kind, final }) => kind === 'lookup' && final);
    if (lookups.length !== 1) yield `${lookups.length} calls of lookup are recorded.`;
  },

  question: (evidence) => wasAnswered('question', 'answer', evidence),

  /** "non-idempotent tool run twice" finds a denied charge that ran. */
  *denial(evidence) {
    yield* wasAnswered('denial', 'denial', evidence);
    if (evidence.account.denials !== 1) yield `Its record has ${evidence.account.denials} denials.`;
  },

  *watch({ account: { cursors }, calls }) {
    const seen = calls('event').map(({ cursor }) => cursor);
    if (!isDeepStrictEqual(seen, cursors)) yield `The host saw the events [${seen}] of [${cursors}].`;
  },

  /** "doubled" finds an `Idempotency-Key` that started two delegations. */
  *HTTP({ calls }) {
    const posts = calls('webhook');
    const count = (key) => new Set(posts.map(key)).size;
    if (!posts.some(({ type }) => type === 'delegation.ended')) yield 'Its ending was not posted.';
    if (!posts.every(({ is_signed }) => is_signed)) yield 'A post had a wrong signature.';
    const pairs = count(({ subject, webhook_id }) => `${subject} ${webhook_id}`);
    if (pairs !== count(({ subject }) => subject) || pairs !== count(({ webhook_id }) => webhook_id)) {
      yield 'Its ending and its requests did not each have one webhook-id of their own.';
    }
  },
};
