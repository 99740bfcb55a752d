import { join } from 'node:path';
import { afterEach, expect, inject, test, vi } from 'vitest';
import type { Delivery } from '../../src/index.js';
import { folderWith } from '../support/folders.js';
import { latch, setUp } from '../support/harness.js';
import { makeCertificates, startTlsProxy } from './tls-proxy.js';

const API_KEY = 'temporal-key-for-this-test';

afterEach(() => void vi.unstubAllEnvs());

function setVariables(variables: Record<string, string>) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

async function useProxyWithKey() {
  const files = makeCertificates();
  setVariables({
    TEMPORAL_ADDRESS: await startTlsProxy(inject('temporalAddress'), files, API_KEY),
    TEMPORAL_API_KEY: API_KEY,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: files.ca,
    TEMPORAL_TLS_SERVER_NAME: 'localhost',
  });
}

/** With no address among their options, the host, the worker and `onResult` each go by the environment. */
async function expectDelivery() {
  const { delegates, start } = await setUp(['Done.'], {}, { address: undefined });
  const delivered = latch<Delivery>();
  await delegates.onResult('inbox', delivered.open);
  await start({}, { notify: 'inbox' });
  expect((await delivered.opened).delegation).toMatchObject({ status: 'completed', result: 'Done.' });
}

test('the TEMPORAL_* variables give TLS and an API key to a host, a worker and onResult', async () => {
  await useProxyWithKey();
  await expectDelivery();
});

test.for(['an API key', 'a client certificate'])('a profile gives them TLS and %s', async (kind) => {
  const files = makeCertificates();
  const apiKey = kind === 'an API key' ? API_KEY : undefined;
  const profile = [
    '[profile.production]',
    `address = '${await startTlsProxy(inject('temporalAddress'), files, apiKey)}'`,
    ...(apiKey ? [`api_key = '${apiKey}'`] : []),
    '[profile.production.tls]',
    `server_ca_cert_path = '${files.ca}'`,
    `server_name = 'localhost'`,
    ...(apiKey ? [] : [`client_cert_path = '${files.cert}'`, `client_key_path = '${files.key}'`]),
  ];
  const folder = folderWith({ 'temporal.toml': profile.join('\n') });
  setVariables({ TEMPORAL_CONFIG_FILE: join(folder, 'temporal.toml'), TEMPORAL_PROFILE: 'production' });
  await expectDelivery();
});

test('a wrong API key is not_configured for all three, and is not repeated', async () => {
  await useProxyWithKey();
  setVariables({ TEMPORAL_API_KEY: 'a-key-that-was-revoked' });
  const { delegates, start, startWorker } = await setUp([], {}, { address: undefined, worker: false });
  for (const attempt of [start, startWorker, () => delegates.onResult('inbox', () => undefined)]) {
    const error = await attempt().catch((error) => error);
    expect(error).toMatchObject({
      code: 'not_configured',
      message: expect.stringContaining('TEMPORAL_API_KEY'),
    });
    expect(error.message).not.toContain('revoked');
  }
});

test('a server whose certificate another authority signed is refused, and the error says so', async () => {
  await useProxyWithKey();
  setVariables({ TEMPORAL_TLS_SERVER_CA_CERT_PATH: makeCertificates().ca });
  const { start } = await setUp([], {}, { address: undefined, worker: false });
  await expect(start()).rejects.toMatchObject({ message: expect.stringContaining('certificate') });
});
