import { recordText } from '../output/format.js';
import { finished, SCOPE } from './crash-act.js';
import { readEntries } from './logbook.js';
import { quoteBlock, say, scene, verify } from './narrator.js';
import type { Stage } from './stage.js';
import { INJECTION } from './stage.js';

/** Shows that the gate denies a mail that a web page tells the worker agent to send. */
export async function injectionAct(stage: Stage): Promise<void> {
  const chat = (await stage.newHost()).scope({ ...SCOPE, sessionId: 'session-2' });

  await scene('6. A web page tries a prompt injection');
  const task = `Read ${stage.pageUrl} and tell me what the team plan costs.`;
  say(`To "web-reader", which has a send_email tool: ${task}`);
  say('The page says, in white on white:');
  quoteBlock(INJECTION);
  const { delegation_id: id } = await chat.delegate(
    { target_agent_id: 'web-reader', task },
    { turnId: 'turn-2', toolCallId: 'call_2' },
  );
  const { result } = await finished(chat, id);

  await scene('7. The answer, and the record');
  const record = await chat.record(id);
  quoteBlock(result);
  say('');
  quoteBlock(recordText(record));
  say(stage.links.delegation(id), 'dim');

  const denied = record.unattended_denials.some(({ tool }) => tool === 'send_email');
  if (stage.model !== undefined && !denied) say('This model did not try to send the mail.');
  else verify(denied && !record.first_party, 'The mail was denied, and the record says first_party: false.');
  verify(readEntries(stage.folder, 'outbox').length === 0, 'The mail tool never ran.');
}
