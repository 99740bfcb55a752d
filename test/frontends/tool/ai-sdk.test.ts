import { generateText, stepCountIs, streamText } from 'ai';
import { describe, expect, it } from 'vitest';
import { toAiSdkTool } from '../../../src/frontends/tool/ai-sdk.js';
import type { Chat } from '../../../src/index.js';
import { scriptedModel } from '../../../src/testing/scripted-model.js';
import type { Script } from '../../support/harness.js';
import { CALL, setUpAgents } from './agents.js';

const calling = (args: unknown) => ({ calls: [{ tool: 'delegate', args, id: 'toolu_1' }] });

describe.each(Object.entries({ generateText, streamText }))('toAiSdkTool with %s', (_name, generate) => {
  async function hostTurn(chat: Chat, script: Script) {
    const provider = scriptedModel(script);
    const tool = await chat.tool();
    const result = await generate({
      model: provider.languageModel('host'),
      prompt: 'Hello.',
      tools: { delegate: toAiSdkTool(tool) },
      stopWhen: stepCountIs(5),
    });
    const outputs = (await result.steps)
      .flatMap((step) => step.staticToolResults)
      .map(({ output }) => output);
    const seen = provider.requests.flatMap((request) => request.toolResults);
    return { text: await result.text, outputs, seen, summary: tool.summary() };
  }

  it('lets a host that has lost its whole context list, get, and account for the result', async () => {
    const { chat } = await setUpAgents();
    await hostTurn(chat, [calling({ ...CALL, task: 'Browse.' }), 'Started.']);
    await chat.wait();

    const { text, outputs, seen, summary } = await hostTurn(chat, ({ step, toolResults }) => {
      if (step === 1) return calling({ action: 'list' });
      const content = JSON.parse(toolResults[0]!.text);
      return step === 2
        ? calling({ action: 'get', id: content.delegations[0].delegation_id })
        : content.result;
    });
    expect(text).toBe('Done.');
    expect(summary).toMatchObject({
      first_party: false,
      records: [{ task: 'Browse.', sub_agent_id: 'toolu_1', succeeded: true }],
    });
    expect(outputs.map(({ first_party }) => first_party)).toEqual([true, false]);
    expect(seen.map((result) => JSON.parse(result.text))).toEqual(outputs.map(({ content }) => content));
  });

  it('hands over arguments that break the schema, and marks a refusal as an error', async () => {
    const { chat } = await setUpAgents();
    const loose = JSON.stringify(JSON.stringify({ agent: 'Researcher', prompt: 'Count.', mode: 'SYNC' }));
    const { seen } = await hostTurn(chat, [calling(loose), calling({ task: 7 }), 'Done.']);
    expect(seen.map(({ text, isError }) => [JSON.parse(text).error_code, isError])).toEqual([
      [null, false],
      ['malformed_call', true],
    ]);
  });
});
