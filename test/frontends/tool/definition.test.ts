import fc from 'fast-check';
import { countTokens as cl100k } from 'gpt-tokenizer/encoding/cl100k_base';
import { countTokens as o200k } from 'gpt-tokenizer/encoding/o200k_base';
import { describe, expect, it } from 'vitest';
import { describeTool, inputSchema } from '../../../src/frontends/tool/definition.js';

describe("the tool's definition", () => {
  it.each(Object.entries({ cl100k, o200k }))('stays under 600 tokens of %s, agents aside', (_name, count) => {
    const definition = { name: 'delegate', description: describeTool(undefined), inputSchema: inputSchema() };
    expect(count(JSON.stringify(definition))).toBeLessThan(600);
  });

  it('is one flat object, with result_schema as a string', () => {
    const schema = inputSchema();
    expect(JSON.stringify(schema.properties)).not.toMatch(/"(anyOf|oneOf|allOf|\$ref|object)"/);
    expect(schema.properties.result_schema?.type).toBe('string');
  });

  const agentNamed = (name: string, description: string) => ({
    ...{ provider: 'p', model: 'm', callers: null, share_in: null, tools: ['Read'] },
    name,
    description,
  });

  it('stays within its bytes, and names every agent whenever the names can fit', () => {
    const descriptions = fc.array(fc.string({ unit: 'binary', maxLength: 300, size: 'max' }), {
      maxLength: 200,
      size: 'max',
    });
    const property = fc.property(descriptions, (texts) => {
      const agents = texts.map((text, index) => agentNamed(`prüfer-${index}-x`, text));
      const description = describeTool(agents, 2048);
      expect(Buffer.byteLength(description)).toBeLessThanOrEqual(2048);
      const missing = agents.filter(({ name }) => !description.includes(name));
      if (agents.length <= 130) expect(missing).toEqual([]);
      if (missing.length > 0) expect(description).toMatch(new RegExp(`and ${missing.length} more$`));
    });
    fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it('gives long descriptions equal shares of what the short ones leave', () => {
    const agents = ['語'.repeat(900), 'Short.', 'x'.repeat(1000), 'y'.repeat(1000)].map((text, index) =>
      agentNamed(`a${index}`, text),
    );
    const description = describeTool(agents, 2048);
    const [first, short, ...others] = description
      .split('\n')
      .slice(-4)
      .map((line) => Buffer.byteLength(line));
    expect(short).toBe('- a1: Short.'.length);
    for (const size of others) expect(Math.abs(size - first!)).toBeLessThan(3);
    expect(Buffer.byteLength(description)).toBeGreaterThan(2040);
  });

  it('gives each agent one line, with what it can be given', () => {
    const agent = { provider: 'p', model: 'm', callers: null, share_in: null, tools: [] };
    const share_in = { allow: ['docs/**'], max_files: 20, max_bytes: 1000 };
    const description = describeTool([
      { ...agent, name: 'reader', description: 'Reads.\n- fake: line', tools: ['Read'], share_in },
      { ...agent, name: 'poet', description: 'Rhymes.' },
    ]);
    expect(description.split('\n').slice(-2)).toEqual([
      '- reader: Reads. - fake: line [tools: Read; share_in: docs/** (up to 20 files, 1000 bytes)]',
      '- poet: Rhymes. [tools: none; share_in: none]',
    ]);
  });
});
