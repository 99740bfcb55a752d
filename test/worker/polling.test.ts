import { expect, inject, it, onTestFinished, vi } from 'vitest';
import { startSilentProxy } from '../../bench/support/silent-proxy.js';
import type { Delivery } from '../../src/index.js';
import { startPolling } from '../../src/worker/polling.js';
import { makeCertificates, startTlsProxy } from '../operations/tls-proxy.js';
import { latch, setUp } from '../support/harness.js';

it('takes work again after a TLS handshake that was never answered, and still shuts down', async () => {
  const files = makeCertificates();
  const secure = await startTlsProxy(inject('temporalAddress'), files, 'key');
  const [proxy, dead] = [await startSilentProxy(secure), await startSilentProxy(secure)];
  onTestFinished(() => {
    vi.unstubAllEnvs();
    for (const each of [proxy, dead]) each.close();
  });
  vi.stubEnv('TEMPORAL_API_KEY', 'key');
  vi.stubEnv('TEMPORAL_TLS_SERVER_CA_CERT_PATH', files.ca);
  vi.stubEnv('TEMPORAL_TLS_SERVER_NAME', 'localhost');
  const { delegates, start, worker } = await setUp(['Done.'], {}, { address: proxy.address });
  const delivered = latch<Delivery>();
  await delegates.onResult('inbox', delivered.open);

  // Meanwhile, a start on a silent network fails instead of hanging.
  dead.silence();
  const settings = {
    connection: { address: dead.address, tls: true },
    namespace: 'default',
    taskQueue: 'none',
    dataConverter: {},
  };
  const refused = startPolling(settings, { taskQueue: 'none' }).catch((error) => error);

  proxy.silence();
  proxy.hangUp();
  await expect.poll(proxy.connections, { message: 'both pollers are stuck' }).toBeGreaterThanOrEqual(2);
  proxy.restore();

  await start({}, { notify: 'inbox' });
  expect((await delivered.opened).delegation.result).toBe('Done.');
  expect(await refused).toMatchObject({ code: 'unavailable', message: expect.stringContaining('no answer') });
  await Promise.all([delegates.close(), worker.shutdown()]);
});
