// One turn of a host on a provider's own SDK, with no framework. The argument is the user's message.
import { randomUUID } from 'node:crypto';
import { connect } from 'durable-delegate';
import OpenAI from 'openai';

const MAX_STEPS = 10;

const openai = new OpenAI();
const delegates = await connect();
const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: 'openai-example' });

const tool = await chat.tool({ turnId: randomUUID() });
const definition = { name: tool.name, description: tool.description, parameters: tool.inputSchema };
const messages = [{ role: 'user', content: process.argv[2] }];

for (let step = 1; step <= MAX_STEPS; step++) {
  const stream = openai.chat.completions.stream({
    model: process.env.HOST_MODEL,
    messages,
    tools: [{ type: 'function', function: definition }],
    tool_choice: step < MAX_STEPS ? 'auto' : 'none',
  });
  const message = await stream.finalMessage();
  messages.push(message);
  if (!message.tool_calls?.length) break;

  for (const call of message.tool_calls) {
    // The arguments go in unparsed: if they are not JSON, the tool tells the model so.
    const { content } = await tool.call(call.function.arguments, { toolCallId: call.id });
    messages.push({ role: 'tool', tool_call_id: call.id, content: JSON.stringify(content) });
  }
}

const { delegation_ids, usage } = tool.summary();
console.log(messages.at(-1).content);
console.log(`Finished: ${delegation_ids.length}. Tokens: ${usage.input_tokens + usage.output_tokens}.`);
await delegates.close();
