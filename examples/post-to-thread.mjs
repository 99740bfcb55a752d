// A host that posts each result to the thread that asked for it. Each line of standard input is
// "THREAD question". It runs until interrupted, and on its next start posts what ended meanwhile.
import { createInterface } from 'node:readline';
import { connect } from 'durable-delegate';

const delegates = await connect();
process.once('SIGINT', () => delegates.close().then(() => process.exit()));

// A delivery can come twice. In a real host this is a unique key in its database.
const posted = new Set();

await delegates.onResult('threads', ({ delivery_id, metadata, delegation }) => {
  if (posted.has(delivery_id)) return;
  const text = delegation.status === 'completed' ? delegation.result : `Sorry: ${delegation.error}`;
  console.log(`[${metadata.thread}] ${text}`);
  posted.add(delivery_id);
});

const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: 'threads-example' });

for await (const line of createInterface({ input: process.stdin })) {
  const [thread, ...words] = line.split(' ');
  await chat.delegate(
    { target_agent_id: 'researcher', task: words.join(' ') },
    { notify: 'threads', metadata: { thread } },
  );
  console.log(`[${thread}] On it.`);
}
