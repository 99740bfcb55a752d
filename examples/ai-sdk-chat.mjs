// A chat host on the AI SDK 6. Each line of standard input is one message from the user.
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { createOpenAI } from '@ai-sdk/openai';
import { stepCountIs, streamText } from 'ai';
import { connect } from 'durable-delegate';
import { toAiSdkTool } from 'durable-delegate/ai-sdk';

const model = createOpenAI().chat(process.env.HOST_MODEL);
const delegates = await connect();
const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: 'ai-sdk-example' });

// Store these two together: the chat is tainted for as long as the messages hold untrusted text.
const messages = [];
let tainted = false;

for await (const line of createInterface({ input: process.stdin })) {
  messages.push({ role: 'user', content: line });

  const tool = await chat.tool({ turnId: randomUUID(), tainted });
  const reply = streamText({
    model,
    messages,
    tools: { delegate: toAiSdkTool(tool) },
    stopWhen: stepCountIs(10),
  });
  for await (const text of reply.textStream) process.stdout.write(text);

  // In version 7 of the SDK, these are `await reply.responseMessages`.
  messages.push(...(await reply.response).messages);
  tainted ||= !tool.summary().first_party;
  console.log(tainted ? ' [tainted]' : '');
}

await delegates.close();
