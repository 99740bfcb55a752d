// The host that check-ai-7.mjs runs: it delegates, loses its whole context, lists, and gets the result.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { generateText, stepCountIs, streamText } from 'ai';
import { toAiSdkTool } from 'durable-delegate/ai-sdk';
import { createTestEnvironment, scriptedModel } from 'durable-delegate/testing';

const { version } = createRequire(import.meta.url)('ai/package.json');
assert.match(version, /^7\./);

const { delegates, close } = await createTestEnvironment({
  providers: { scripted: scriptedModel(['Three.']) },
  defaultModel: 'scripted/worker',
  agents: [{ name: 'researcher', description: 'Counts.', instructions: 'Count.' }],
});
const calling = (args: unknown) => ({ calls: [{ tool: 'delegate', args }] });

try {
  for (const method of ['generateText', 'streamText']) {
    const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: method });
    const hostTurn = async (script: Parameters<typeof scriptedModel>[0]) => {
      const tool = await chat.tool();
      const settings = {
        model: scriptedModel(script).languageModel('host'),
        prompt: 'Hello.',
        tools: { delegate: toAiSdkTool(tool) },
        stopWhen: stepCountIs(5),
      };
      const result = method === 'streamText' ? streamText(settings) : await generateText(settings);
      const results = (await result.steps).flatMap((step) => step.staticToolResults);
      const firstParty: boolean[] = results.map(({ output }) => output.first_party);
      return { text: await result.text, firstParty, records: tool.summary().records };
    };

    await hostTurn([calling({ agent: 'Researcher', task: 'Count.', timeout_seconds: '90' }), 'Started.']);
    await chat.wait();
    const { text, firstParty, records } = await hostTurn(({ step, toolResults }) => {
      if (step === 1) return calling({ action: 'list' });
      const { delegations, result } = JSON.parse(toolResults[0].text);
      return result ?? calling({ action: 'get', delegation_id: delegations[0].delegation_id });
    });

    assert.equal(text, 'Three.');
    assert.deepEqual(firstParty, [true, true]);
    assert.deepEqual(
      records.map((record) => record.task),
      ['Count.'],
    );
    console.log(`ok: ${method} of ai ${version} on Node ${process.versions.node}`);
  }
} finally {
  await close();
}
