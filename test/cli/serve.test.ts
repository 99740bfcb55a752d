import { expect, it, onTestFinished } from 'vitest';
import { CALL, clientOf, KEYS, MAIL, SECRET, setUpWorker, startReceiver } from '../frontends/http/api.js';
import { environmentOf } from '../frontends/mcp/clients.js';
import { folderWith } from '../support/folders.js';
import { forever } from '../support/harness.js';
import { delegate, start } from './command.js';
import { IS_FULL_SIZE } from '../support/sized.js';

it('refuses to start with no key', async () => {
  const env = { DELEGATE_SERVE_TOKEN: ' ' };
  expect(await delegate(['serve', '--port=0'], { cwd: folderWith(), env })).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('The HTTP API needs a key. Set DELEGATE_SERVE_TOKEN'),
  });
});

it.runIf(IS_FULL_SIZE)('loses and repeats nothing when one of two replicas is killed', async () => {
  const setting = await setUpWorker({ limits: { heartbeatTimeoutSeconds: 3 } });
  const receiver = await startReceiver((count) => (count === 1 ? forever() : 204));
  const serve = {
    keys: [{ key: '${OWN_KEY}', tenantId: setting.scope.tenantId }],
    webhooks: { hook: { url: receiver.url, secret: '${HOOK_SECRET}' } },
  };
  const cwd = folderWith({ 'delegate.config.json': JSON.stringify({ serve }) });
  const env = { ...environmentOf(setting), OWN_KEY: KEYS.own, HOOK_SECRET: SECRET, DELEGATE_DEBUG: '1' };
  async function startReplica() {
    const replica = start(['serve', '--port=0'], { cwd, env });
    onTestFinished(() => void replica.child.kill('SIGKILL'));
    await expect.poll(() => replica.output).toMatchObject({ stdout: expect.stringMatching(/^ready$/m) });
    return { ...replica, api: clientOf(/http:\S+/.exec(replica.output.stdout)![0]) };
  }
  const first = await startReplica();

  // The second starts later, so that it is the first which has a post and a stream open when it dies.
  const ended = await first.api.start({ notify: 'hook' });
  const startMail = ({ api }: typeof first) =>
    api.start({ task: MAIL, attended: true }, [['a.txt', 'A.']], {
      headers: { 'idempotency-key': 'order-7' },
    });
  const path = await startMail(first);
  const events = [];
  const stream = (await first.api.watch(path)).values();
  while (events.at(-1)?.event !== 'subagent_request') events.push((await stream.next()).value!);
  await expect.poll(() => receiver.posts.length).toBe(1);
  const second = await startReplica();
  first.child.kill('SIGKILL');
  await first.ended;

  const { api } = second;
  expect(await startMail(second)).toBe(path);
  const [{ request_id }] = (await api.wait(path)).requests;
  await api.post(`${path}/requests/${request_id}/approve`);
  for await (const event of await api.watch(path, { headers: { 'last-event-id': events.at(-1)!.id! } })) {
    events.push(event);
  }
  const whole = [];
  for await (const event of setting.chat.watch(path.split('/').at(-1)!)) whole.push(event);
  expect(events.map(({ data }) => JSON.parse(data))).toEqual(whole);
  expect(whole.at(-1)).toMatchObject({ type: 'subagent_result', status: 'completed' });
  expect(setting.model.requests.filter(({ task }) => task.includes(MAIL))).toHaveLength(2);

  await expect.poll(async () => (await api.get(ended)).body.delivery).toBe('delivered');
  expect(receiver.posts.length).toBeGreaterThan(1);
  expect(new Set(receiver.posts.map(({ id, payload }) => `${id} ${payload.type}`)).size).toBe(1);

  await api.post('/v1/delegations', CALL, { key: KEYS.other });
  second.child.kill('SIGTERM');
  expect(await second.ended).toMatchObject({ code: 0 });
  const logs = JSON.stringify([first.output, second.output]);
  for (const secret of [KEYS.own, KEYS.other, SECRET]) expect(logs).not.toContain(secret);
});
