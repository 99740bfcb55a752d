import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { isFinished } from '../../core/fold/delegation.js';
import type { DelegateEvent, Delegation } from '../../core/public-data.js';
import type { Chat } from '../../frontends/library/api.js';
import { progressLine, recordText, rowsTable } from '../output/format.js';
import { plural, table } from '../output/layout.js';
import { readEntries, requestsByStep } from './logbook.js';
import { quoteBlock, say, scene, verify } from './narrator.js';
import type { Stage } from './stage.js';

const PACKAGE_ROOT = fileURLToPath(new URL('../../../', import.meta.url));
const TASK = 'Read every page of this manual, and say in one line what each is about.';

export const SCOPE = { tenantId: 'acme', agentId: 'assistant', chatId: 'slack:C042' };

/**
 * Shows that a delegation survives the death of its worker, and that `list` finds it after its ID is lost. It leaves
 * a worker running.
 */
export async function crashAct(stage: Stage): Promise<void> {
  await delegateAndCrash(stage);

  await scene("4. The chat's session is reset, and the ID is forgotten");
  const chat = (await stage.newHost()).scope({ ...SCOPE, sessionId: 'session-2' });
  say('A new connection and a new session ask what this chat has delegated:');
  const row = await until(async () => (await chat.list({ status: 'completed' })).delegations[0]);
  quoteBlock(rowsTable([row]));

  await scene('5. The answer, and the record');
  quoteBlock((await chat.get(row.delegation_id)).result);
  say('');
  quoteBlock(recordText(await chat.record(row.delegation_id)));
  say(stage.links.delegation(row.delegation_id), 'dim');
}

async function delegateAndCrash(stage: Stage): Promise<void> {
  // The script takes three steps at least. A real model may need only two.
  const holdStep = stage.model === undefined ? 3 : 2;
  const first = await stage.startWorker(holdStep);
  const chat = (await stage.newHost()).scope({ ...SCOPE, sessionId: 'session-1' });
  const requests = (): number[][] => requestsByStep(readEntries(stage.folder, 'requests'));

  await scene('1. An agent delegates a task');
  const pages = readdirSync(join(PACKAGE_ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  const { delegation_id: id } = await chat.delegate(
    { target_agent_id: 'librarian', task: TASK, share_in: pages.sort().map((name) => `docs/${name}`) },
    { workspace: PACKAGE_ROOT, turnId: 'turn-1', toolCallId: 'call_1' },
  );
  say(`To "librarian", with ${plural(pages.length, 'page')} of this package's docs: ${TASK}`);
  say(`Delegation ${id} starts on worker A (pid ${first.pid}).`);
  const midway = await watchUntil(chat, id, () => requests().length >= holdStep);
  say(progressLine(midway), 'dim');

  await scene('2. The worker is killed');
  await first.kill();
  const recorded = stepsOf(await chat.events(id));
  if (isFinished(midway)) say('The model was done before the kill, so there is nothing to take over.');
  say(`kill -9 ${first.pid}`, 'red');
  say(`With no worker alive, Temporal has ${plural(recorded, 'step')} on record.`);

  await scene('3. Another worker takes over');
  const second = await stage.startWorker();
  say(`Worker B (pid ${second.pid}) shares no memory with A. It goes on once A's heartbeat is missed.`);
  say(progressLine(await finished(chat, id)), 'dim');

  const asked = requests();
  const name = (pid: number): string => (pid === first.pid ? 'A' : 'B');
  const rows = asked.map((pids, index) => [
    String(index + 1),
    pids.map(name).join(', then '),
    index < recorded ? 'before the kill' : 'after the kill',
  ]);
  say("The log of the model's requests, beside the delegation's events:");
  quoteBlock(table([['STEP', 'REQUESTED BY', 'RECORDED'], ...rows]));
  verify(
    asked.length === stepsOf(await chat.events(id)) && !asked.slice(0, recorded).flat().includes(second.pid),
    'No recorded step was repeated.',
  );
}

/** Returns early if the delegation ends. A real model that cannot be reached is retried, and that must show. */
async function watchUntil(chat: Chat, id: string, isTime: () => boolean): Promise<Delegation> {
  let attempt: number | undefined;
  return until(async () => {
    const due = isTime();
    const delegation = succeeding(await chat.get(id));
    const { retry } = delegation.progress;
    if (retry && retry.attempt !== attempt) say(progressLine(delegation), 'yellow');
    attempt = retry?.attempt;
    return due || isFinished(delegation) ? delegation : undefined;
  });
}

export async function finished(chat: Chat, id: string): Promise<Delegation> {
  const [delegation] = await chat.wait([id]);
  return succeeding(delegation ?? (await chat.get(id)));
}

function succeeding(delegation: Delegation): Delegation {
  const { error_code, error } = delegation;
  if (error_code !== null) throw new Error(`The demo's delegation failed: ${error ?? ''} (${error_code})`);
  return delegation;
}

function stepsOf(events: DelegateEvent[]): number {
  return events.filter(({ type }) => type === 'subagent_model_call').length;
}

async function until<Value>(look: () => Promise<Value | undefined>): Promise<Value> {
  for (;;) {
    const value = await look();
    if (value !== undefined) return value;
    await sleep(200);
  }
}
