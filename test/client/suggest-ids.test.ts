import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { suggestIds } from '../../src/client/suggest-ids.js';
import lostIds from '../cases/lost-ids.json' with { type: 'json' };

const suggest = (sent: string, ids: string[]) =>
  suggestIds(
    sent,
    ids.map((delegation_id) => ({ delegation_id })),
  ).map((row) => row.delegation_id);

/** Evenly spread, as real IDs are. */
const chatOf = (seed: number) =>
  Array.from({ length: 200 }, (_, index) =>
    createHash('sha256')
      .update(`${seed} ${index}`)
      .digest('hex')
      .replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5'),
  );

type Slip = (id: string, other: string, at: number) => string;
const SLIPS: Record<string, Slip> = {
  'a wrong character': (id, _, at) => `${id.slice(0, at)}${id[at] === '0' ? 'o' : '0'}${id.slice(at + 1)}`,
  'a dropped character': (id, _, at) => id.slice(0, at) + id.slice(at + 1),
  'a doubled character': (id, _, at) => id.slice(0, at + 1) + id.slice(at),
  'two characters swapped': (id, _, at) => id.slice(0, at) + id.charAt(at + 1) + id[at] + id.slice(at + 2),
  'a cut tail': (id, _, at) => `${id.slice(0, Math.max(at, 6))}…`,
  'a cut head': (id, _, at) => `...${id.slice(Math.min(at, 28))}`,
  'a cut middle': (id) => `${id.slice(0, 4)}…${id.slice(-4)}`,
  'a cut and a typo': (id) => `z${id.slice(1, 13)}`,
  "another ID's tail": (id, other, at) => id.slice(0, Math.max(at, 8)) + other.slice(Math.max(at, 8)),
  'an invented tail': (id) => `${id.slice(0, 8)}-0000-0000-0000-000000000000`,
  'words around a cut': (id) => `the delegation with the ID ${id.slice(0, 8).toUpperCase()}, I think`,
};

describe('suggestIds', () => {
  it.each(lostIds.cases.filter((each) => each.first_suggestion))('leads with the right ID: $kind', (each) => {
    expect(suggest(each.sent, lostIds.chat)[0]).toBe(each.first_suggestion);
  });

  it.each(Object.entries(SLIPS))('puts the right one of 200 IDs first after %s', (_kind, slip) => {
    const property = fc.property(fc.nat(), fc.nat(199), fc.nat(35), (seed, index, at) => {
      const ids = chatOf(seed);
      expect(suggest(slip(ids[index]!, ids[(index + 1) % 200]!, at), ids)[0]).toBe(ids[index]);
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it('offers both halves of a splice, the head first', () => {
    const ids = chatOf(1);
    expect(suggest(ids[150]!.slice(0, 13) + ids[7]!.slice(13), ids)).toEqual([ids[150], ids[7]]);
  });

  it('tells apart IDs that share most of their digits', () => {
    const ids = ['111', '222', '333'].map((end) => `00000000-0000-4000-8000-000000000${end}`);
    expect(suggest('10000000-0000-4000-8000-000000000333', ids)[0]).toBe(ids[2]);
  });

  it.each([
    ['nothing', ''],
    ['words', 'the last one'],
    ['a stranger', lostIds.chat[0]!],
    ['ten megabytes', 'xyz '.repeat(2_500_000)],
  ])('gives the latest three for %s', (_kind, sent) => {
    const ids = chatOf(2);
    expect(suggest(sent, ids)).toEqual(ids.slice(0, 3));
  });

  it('has nothing to offer in an empty chat', () => {
    expect(suggest(lostIds.chat[0]!, [])).toEqual([]);
  });
});
