import { randomUUID } from 'node:crypto';
import { describe, expect, inject, it, type TestContext } from 'vitest';
import { startSilentProxy } from '../../bench/support/silent-proxy.js';
import { openClient, temporalSettings } from '../../src/client/temporal.js';
import { connect } from '../../src/index.js';
import { rpc } from '../../src/temporal/rpc.js';

const CALL = { target_agent_id: 'researcher', task: 'Look it up.' };
const UNREACHABLE = { code: 'unavailable', message: expect.stringContaining('Cannot reach Temporal') };

async function behindProxy({ onTestFinished }: TestContext) {
  const proxy = await startSilentProxy(inject('temporalAddress'));
  onTestFinished(() => proxy.close());
  const where = { address: proxy.address, taskQueue: `queue-${randomUUID()}` };
  const scope = { tenantId: randomUUID(), agentId: 'assistant', chatId: 'chat' };
  async function open() {
    const delegates = await connect(where);
    onTestFinished(() => delegates.close());
    return { delegates, chat: delegates.scope(scope) };
  }
  return { proxy, where, open };
}

// Each of these waits out a deadline, so they run side by side.
describe.concurrent('when the network is silent', { timeout: 40_000 }, () => {
  it('a host whose handshake was never answered recovers, and so does a new one', async (context) => {
    const { proxy, open } = await behindProxy(context);
    proxy.silence();
    const { chat, delegates } = await open();
    await context.expect(chat.list()).rejects.toMatchObject(UNREACHABLE);

    proxy.restore();
    const second = await open();
    await second.chat.list();
    await context.expect.poll(() => chat.list(), { timeout: 20_000 }).toMatchObject({ delegations: [] });
    await Promise.all([delegates.close(), second.delegates.close()]);
    await context.expect.poll(proxy.connections).toBe(0);
  });

  it('a client such as the worker’s own moves a call from a lost connection to a new one', async (context) => {
    const { proxy, where } = await behindProxy(context);
    const client = openClient(temporalSettings(where));
    context.onTestFinished(() => client.connection.close());
    const call = () => rpc(client, () => client.workflowService.getSystemInfo({}), { deadlineMs: 20_000 });
    await call();
    proxy.silence();
    proxy.restore();
    context.expect(await call()).toHaveProperty('serverVersion');
  });

  it('a wait that has been under way for a while says so', async (context) => {
    const { proxy, open } = await behindProxy(context);
    const { chat } = await open();
    const { delegation_id } = await chat.delegate(CALL);
    const waiting = chat.wait([delegation_id]);
    await chat.wait([delegation_id], { timeoutSeconds: 2 });
    proxy.silence();
    // The long poll's own deadline, and the keepalive's, are past this test's.
    await context.expect(waiting).rejects.toMatchObject(UNREACHABLE);
  });

  it('a wait survives the loss of its connection', async (context) => {
    const { proxy, open } = await behindProxy(context);
    const { chat } = await open();
    const { delegation_id } = await chat.delegate(CALL);
    const waiting = chat.wait([delegation_id]);
    await chat.wait([delegation_id], { timeoutSeconds: 0.1 });
    proxy.silence();
    proxy.restore();

    const direct = openClient(temporalSettings({ address: inject('temporalAddress') }));
    context.onTestFinished(() => direct.connection.close());
    await direct.workflow.getHandle(delegation_id).terminate();
    context.expect(await waiting).toMatchObject([{ error_code: 'terminated' }]);
  });
});
