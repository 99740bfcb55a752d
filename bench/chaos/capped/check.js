/** Holds the provider's log against the cap. Each check gives a sentence for each violation. */
import { QUOTAS } from './story.js';

const CAP = QUOTAS.maxRunning;
/** The ledger's history passes its limit well within this many. */
const ROOTS_TO_CONTINUE = 200;

/** The roots that reached the provider, from the first call of their tree to the end of the last, gaps included. */
function spansOf({ calls, roots }) {
  return roots.flatMap((root) => {
    const own = calls.filter(({ order }) => order === root.order);
    const until = Math.max(...own.map(({ closed_at }) => closed_at ?? Infinity));
    return own.length > 0 ? [{ ...root, from: own[0].at, until }] : [];
  });
}

const runningAt = (spans, time) => spans.filter(({ from, until }) => from <= time && time < until);

export function mostAtOnce(evidence) {
  const spans = spansOf(evidence);
  return Math.max(0, ...spans.map(({ from }) => runningAt(spans, from).length));
}

export const CAPPED_CHECKS = {
  'over the cap': (evidence) => {
    const spans = spansOf(evidence);
    return spans
      .map(({ order, from }) => ({ order, running: runningAt(spans, from).length }))
      .filter(({ running }) => running > CAP)
      .map(({ order, running }) => `${running} were running when order ${order} began.`);
  },
  // One that was ahead in line may be slow to reach the provider, but it must then be holding a place.
  'out of order': (evidence) => {
    const spans = spansOf(evidence);
    return spans.flatMap(({ order, from, sent_at }) => {
      const passed = spans.filter((other) => other.in_line_at < sent_at && other.from > from);
      const isFair = passed.length === 0 || passed.length + runningAt(spans, from).length <= CAP;
      return isFair ? [] : [`Order ${order} began before ${passed.map((other) => other.order).join(', ')}.`];
    });
  },
  'not completed': ({ roots, delegations }) => [
    ...(roots.length < delegations ? [`Only ${roots.length} were started.`] : []),
    ...roots
      .filter(
        ({ status, error_code, stopped }) =>
          status !== 'completed' && !(stopped && ['cancelled', 'terminated'].includes(error_code)),
      )
      .map(({ order, status, error_code }) => `Order ${order} is ${error_code ?? status ?? 'not read'}.`),
  ],
  'place leaked': ({ ledger }) =>
    ledger.accounts.map(({ delegation_id, state }) => `${delegation_id} is still ${state}.`),
  'tokens miscounted': ({ ledger, roots, calls }) => {
    const used = roots.reduce((sum, { tokens }) => sum + tokens, 0);
    const isOneDay = calls.every(({ at }) => new Date(at).toISOString().startsWith(ledger.day));
    return isOneDay && used !== ledger.spent.tokens
      ? [`The ledger has ${ledger.spent.tokens}, and the delegations ${used}.`]
      : [];
  },
  'not put to the test': (evidence) => [
    ...(mostAtOnce(evidence) < CAP ? ['The cap was never reached.'] : []),
    ...(evidence.delegations >= ROOTS_TO_CONTINUE && evidence.continued === 0
      ? ['The ledger never continued as new.']
      : []),
  ],
  crashed: ({ crashes }) => crashes,
};

export function checkCapped(evidence) {
  return Object.entries(CAPPED_CHECKS).flatMap(([check, find]) =>
    find(evidence).map((detail) => ({ check, detail })),
  );
}
