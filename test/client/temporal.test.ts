import { join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { temporalIsConfigured, temporalSettings } from '../../src/client/temporal.js';
import { connect } from '../../src/index.js';
import { occupiedPort } from '../cli/command.js';
import { folderWith } from '../support/folders.js';

const useProfiles = (toml: string) => vi.stubEnv('TEMPORAL_CONFIG_FILE', join(folderWith({ toml }), 'toml'));
afterEach(() => vi.unstubAllEnvs());

it('takes options over variables, and variables over the profile', () => {
  useProfiles('[profile.default]\naddress = "127.0.0.1:1"\nnamespace = "profile"');
  expect(temporalSettings({})).toMatchObject({
    connection: { address: '127.0.0.1:1' },
    namespace: 'profile',
  });
  vi.stubEnv('TEMPORAL_NAMESPACE', 'variable');
  expect(temporalSettings({}).namespace).toBe('variable');
  expect(temporalSettings({ namespace: 'option' }).namespace).toBe('option');
});

it('takes an empty file, or an empty variable, for no setting', () => {
  useProfiles('# Nothing yet.\n');
  for (const name of ['TEMPORAL_ADDRESS', 'TEMPORAL_NAMESPACE', 'TEMPORAL_API_KEY', 'DELEGATE_TASK_QUEUE']) {
    vi.stubEnv(name, '');
  }
  expect(temporalIsConfigured()).toBe(false);
  expect(temporalSettings({})).toMatchObject({
    connection: { address: '127.0.0.1:7233', tls: undefined },
    namespace: 'default',
    taskQueue: 'delegate',
  });
});

it.each(['[profile', ''])('does not fall back when the profile asked for is not in %j', (toml) => {
  useProfiles(toml);
  vi.stubEnv('TEMPORAL_PROFILE', 'production');
  expect(() => temporalSettings({})).toThrow(expect.objectContaining({ code: 'not_configured' }));
});

it('ends a call that is between retries when the connection is closed, and does not crash', async () => {
  const dead = await occupiedPort();
  const delegates = await connect({ address: `127.0.0.1:${dead.port}` });
  const chat = delegates.scope({ tenantId: 'acme', agentId: 'assistant', chatId: 'chat' });
  const listing = chat.list().catch((error) => error);
  await new Promise((resolve) => setImmediate(resolve));
  await delegates.close();
  dead.close();

  const closed = { code: 'unavailable', message: expect.stringContaining('the connection is closed') };
  expect(await listing).toMatchObject(closed);
  await expect(chat.list()).rejects.toMatchObject({ code: 'unavailable' });
});
