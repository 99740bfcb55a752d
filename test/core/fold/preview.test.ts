import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  draftPreview,
  type Preview,
  PREVIEW_CHARS,
  previewLabel,
  unshownPart,
} from '../../../src/core/fold/preview.js';
import { textOf } from '../../../src/core/stored/message.js';

const label = { step: 1, attempt: 1, first_party: true };
const parts = (text: string) => [{ type: 'text' as const, text }];

it('shows each character of the answer at its place, at most once, and never reasoning or half a character', () => {
  const pieces = fc.constantFrom('<think>', '</think>', '<b>', ' ', '\n', 'word', '😀', '😀'.repeat(1500));
  const property = fc.property(fc.array(pieces), fc.array(fc.nat(), { size: 'medium' }), (written, looks) => {
    const whole = written.join('');
    const cuts = looks.map((look) => look % (whole.length + 1)).sort((a, b) => a - b);
    let shown: Preview | undefined;
    for (const cut of cuts) {
      const preview = draftPreview(label, parts(whole.slice(0, cut)));
      const part = preview && unshownPart(shown, preview);
      if (!part) continue;
      expect(preview.text.length).toBeLessThanOrEqual(PREVIEW_CHARS);
      expect(part.offset).toBeGreaterThanOrEqual(shown ? shown.offset + shown.text.length : 0);
      expect(textOf(parts(whole)).startsWith(part.text, part.offset)).toBe(true);
      expect(part.text).not.toMatch(/\p{Surrogate}/u);
      shown = part;
    }
  });
  fc.assert(property, { seed: 14, numRuns: 200 });
});

it('starts afresh at a later attempt, and ignores an earlier one', () => {
  const [first, second] = [1, 2].map((attempt) => ({ ...label, attempt, offset: 0, text: 'Text' }));
  expect(unshownPart(first, second!)).toEqual(second);
  expect(unshownPart(second, { ...first!, text: 'Text and more' })).toBeUndefined();
});

const discarded = (attempts: number) => ({
  type: 'replied',
  attempts,
  parts: [],
  verdict: { kind: 'discarded' },
});
const compacted = (method: string) => ({ type: 'compacted', method });

it.each([
  ['a summary alone', [compacted('summary')], 1, 1],
  ['an overflow', [discarded(1), compacted('overflow'), discarded(2)], 3, 3],
  ['a discarded reply and a summary', [compacted('dropped_input'), discarded(1), compacted('summary')], 1, 2],
  [
    'an earlier step',
    [discarded(1), compacted('summary'), { ...discarded(1), verdict: { kind: 'retry' } }],
    1,
    1,
  ],
])('numbers the attempt after %s', (_, entries, attempts, attempt) => {
  expect(previewLabel({ request: {}, entries } as any, 1, attempts).attempt).toBe(attempt);
});
