import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compilePattern } from '../../src/json-schema/pattern.js';

test('a pattern means what it means in ECMAScript, on whichever engine it runs', () => {
  const atom = fc.constantFrom(
    ...String.raw`a é 🌧 . \s \S \w \W \d \. \/ \n \u00e9 \p{L} [a-z] [^a] [\s,] [^\s] [\S] [.] [[:a] [\w-] [\b] [^] [] (?=a) \b ^ $ |`.split(
      ' ',
    ),
  );
  const piece = fc.tuple(atom, fc.constantFrom('', '', '*', '+?', '{1,2}')).map((parts) => parts.join(''));
  const source = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => `^(${pieces.join('')})+$`);
  const text = fc.string({
    unit: fc.constantFrom(...'aZé🌧1 ,.:[/-\n\r\v\b\u00a0\u2028\ufeff'),
    maxLength: 3,
  });
  let linear = 0;
  const property = fc.property(source, fc.array(text, { minLength: 30, maxLength: 30 }), (pattern, texts) => {
    fc.pre(!/(\^|\$|\||\\b|\(\?=a\))[*+{]/.test(pattern));
    const native = new RegExp(pattern, 'u');
    const compiled = compilePattern(pattern);
    if (!(compiled instanceof RegExp)) linear++;
    expect(texts.map((one) => compiled.test(one))).toEqual(texts.map((one) => native.test(one)));
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
  expect(linear).toBeGreaterThan(100);
});
