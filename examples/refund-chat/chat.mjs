// A chat host that shows progress and asks for approvals. Each line of standard input is one message.
// Kill it at any moment: on its next start it goes on from the last event that it had dealt with.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { connect } from 'durable-delegate';

// In a real host, this is a row in its database.
const STATE = 'refund-chat.json';
function save(state) {
  writeFileSync(`${STATE}.new`, JSON.stringify(state));
  renameSync(`${STATE}.new`, STATE);
}

// A model wrote most of what is shown, so whatever could steer the terminal or hide text is spelt out.
const say = (text) =>
  console.log(
    text.replace(/(?!\n)[\p{C}\p{DI}]/gu, (unseen) => `\\u{${unseen.codePointAt(0).toString(16)}}`),
  );

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
async function nextLine() {
  const line = (await lines.next()).value ?? process.exit();
  // A blank task or answer is refused, so a stray Enter is no message.
  return line.trim() || nextLine();
}

const delegates = await connect();
const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: 'refund-example' });

async function follow({ id, cursor }) {
  for await (const event of chat.watch(id, { after: cursor })) {
    if (event.type === 'subagent_tool_call') say(`… ${event.tool}: ${event.outcome}`);
    if (event.type === 'subagent_request') await settle(id, event.request);
    if (event.type === 'subagent_result') say(event.error ?? (await chat.get(id)).result);
    // The cursor is saved last, so a request that was left open is asked again after a restart.
    save({ id, cursor: event.cursor });
  }
  rmSync(STATE);
}

async function settle(id, { request_id, kind, tool, args_json, question }) {
  try {
    if (kind === 'question') {
      say(question);
      return await chat.answer(id, request_id, await nextLine(), { by: 'customer' });
    }
    // The reply must name the request, so that a "yes" to something else approves nothing.
    const consent = `yes ${request_id.slice(0, 4)}`;
    say(`May I call ${tool} with ${args_json}? Reply "${consent}" to allow it.`);
    if ((await nextLine()) === consent) await chat.approve(id, request_id, { by: 'customer' });
    else await chat.deny(id, request_id, { by: 'customer' });
  } catch (error) {
    // It has expired, or somebody else has answered.
    if (error.code !== 'already_finished') throw error;
    say(error.message);
  }
}

if (existsSync(STATE)) await follow(JSON.parse(readFileSync(STATE, 'utf8')));
for (;;) {
  const task = await nextLine();
  const { delegation_id: id } = await chat.delegate({ target_agent_id: 'clerk', task }, { attended: true });
  save({ id });
  await follow({ id });
}
