// A worker of one version. Its model and its tools ask the parent, which so sees every call and can hold it.
import { joinParent } from '../../bench/support/child.js';
import { importFrom } from './versions.mjs';
import { GARBLED } from './world.mjs';

const { settings, callParent } = joinParent();
const { version, connectOptions, maxConcurrentCalls, archive } = settings;
const { createWorker } = await importFrom(version, 'durable-delegate/worker');
const { scriptedModel } = await importFrom(version, 'durable-delegate/testing');

const tool = (name, declaration) => ({
  description: 'A tool.',
  inputSchema: { type: 'object' },
  execute: (args, { idempotencyKey }) => callParent('runTool', name, args, idempotencyKey),
  ...declaration,
});

const scripted = scriptedModel(({ messages }) => callParent('answer', messages));

/** A script cannot give a finish reason, so `GARBLED` is known by its usage and is given one here. */
function languageModel(name) {
  const model = scripted.languageModel(name);
  const garble = (part) =>
    part.type === 'finish' && part.usage.outputTokens.total === GARBLED.usage.output_tokens
      ? { ...part, finishReason: { unified: 'error', raw: 'MALFORMED_FUNCTION_CALL' } }
      : part;
  async function doStream(options) {
    const { stream } = await model.doStream(options);
    return {
      stream: stream.pipeThrough(
        new TransformStream({ transform: (part, out) => out.enqueue(garble(part)) }),
      ),
    };
  }
  return { ...model, doStream };
}

const config = {
  providers: { scripted: { languageModel } },
  defaultModel: 'scripted/model-1',
  store: connectOptions.store,
  ...(archive && { archive }),
  limits: { taskBytes: 4096 },
  tools: {
    lookup: tool('lookup', { capabilities: ['arbitrary-egress'], taints: true, idempotent: true }),
    charge: tool('charge', { capabilities: [] }),
    mail: tool('mail', { capabilities: ['mutate-external'] }),
  },
  agents: [
    {
      name: 'researcher',
      description: 'Looks things up.',
      instructions: 'Look it up.',
      tools: ['Read', 'Write', 'Grep', 'lookup', 'charge', 'mail'],
      delegates: ['researcher'],
      shareIn: { allow: ['*.md'] },
      maxTurns: 6,
    },
  ],
};
await createWorker(config, { ...connectOptions, maxConcurrentCalls });
await callParent('ready');
