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
