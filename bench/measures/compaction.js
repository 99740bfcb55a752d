/** What compaction costs a long run: how much of its input a provider's cache can serve, and how that input grows. */
import { randomUUID } from 'node:crypto';
import { connect } from 'durable-delegate';
import { createWorker } from 'durable-delegate/worker';
import { scopeOf } from '../contenders/contenders.js';
import { serveChatCompletions, textOf } from '../support/chat-completions.js';
import { atLeast, atMost, figure } from './row.js';

const WINDOW = 128_000;
const RESULTS = 200;
const RESULT_TOKENS = 4000;
const tokensOf = (text) => Math.ceil(text.length / 4);

const page = {
  description: 'Gives a page.',
  inputSchema: { type: 'object' },
  capabilities: [],
  idempotent: true,
  execute: ({ n }) => `Page ${n}. `.padEnd(RESULT_TOKENS * 4, 'A line of the source under review. '),
};

export async function compaction({ rig, defer }) {
  const requests = [];
  let before = [];
  const provider = await serveChatCompletions(({ messages }) => {
    const sent = messages.map((message) => JSON.stringify(message));
    const changed = sent.findIndex((message, index) => message !== before[index]);
    const [tokens, unchanged] = [sent, sent.slice(0, changed)].map((part) => tokensOf(part.join('')));
    before = sent;
    const read = Number(/^Page (\d+)/.exec(textOf(messages.at(-1)))?.[1] ?? 0);
    const isSummary = requests.length > 0 && messages.at(-1).role === 'user';
    requests.push({ tokens, unchanged, read: isSummary ? requests.at(-1).read : read });

    const usage = { input_tokens: tokens, output_tokens: 20 };
    if (isSummary || read === RESULTS) return { text: 'Nothing is wrong.', usage };
    return { calls: [{ tool: 'page', args: { n: read + 1 } }], usage };
  });
  defer(provider.close);

  const where = { address: (await rig()).settings.address, taskQueue: `compaction-${randomUUID()}` };
  const config = {
    providers: { local: { baseUrl: provider.url } },
    defaultModel: 'local/model',
    modelInfo: { 'local/model': { contextWindow: WINDOW } },
    tools: { page },
    agents: [
      {
        name: 'reviewer',
        description: 'Reviews code.',
        instructions: 'Read every page.',
        tools: ['page'],
        maxTurns: 500,
        tokenBudget: 100_000_000,
      },
    ],
  };
  const worker = await createWorker(config, where);
  defer(() => worker.shutdown());
  const delegates = await connect(where);
  defer(() => delegates.close());
  const chat = delegates.scope(scopeOf('chat'));
  const { delegation_id } = await chat.delegate({ target_agent_id: 'reviewer', task: 'Review every page.' });
  const [{ error, progress }] = await chat.wait([delegation_id]);
  if (progress.tool_calls !== RESULTS) throw new Error(`The long run went wrong: ${error}`);

  const total = (field, upTo = RESULTS) =>
    requests.filter(({ read }) => read <= upTo).reduce((sum, request) => sum + request[field], 0);
  const data = {
    input: total('tokens'),
    unchanged: total('unchanged'),
    first_half: total('tokens', RESULTS / 2),
    largest: Math.max(...requests.map(({ tokens }) => tokens)),
  };
  const rows = [
    atLeast(
      'input that repeats the start of the request before',
      (100 * data.unchanged) / data.input,
      '%',
      85,
    ),
    atMost(`input of ${RESULTS} steps against ${RESULTS / 2}`, data.input / data.first_half, '×', 2.3),
    figure('largest request', data.largest, 'tokens'),
  ];
  return { data, rows };
}
