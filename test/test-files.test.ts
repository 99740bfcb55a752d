import { expect, it } from 'vitest';
import { isolatedFiles, needsOwnProcess } from './support/test-files.js';

it.each([
  `vi.mock('node:fs');`,
  'vi.useFakeTimers();',
  `vi.spyOn(globalThis, 'setTimeout');`,
  `const env = { OTEL_SERVICE_NAME: 'a' };\nvi.stubEnv(name, env[name]);`,
  `process.env.NAME = 'a';`,
  `process.env[name] ??= 'a';`,
  'delete process.env.NAME;',
  'globalThis.fetch = own;',
  'process.setuid!(1);',
  'process.chdir(folder);',
  'Runtime.install({});',
  'setUp([], {}, { metricsAddress });',
  'Worker.runReplayHistories(options, histories);',
  '// @own-process',
])('a file gets its own process if it or a helper has: %s', (source) => {
  expect([needsOwnProcess([source]), needsOwnProcess(['', source])]).toEqual([true, true]);
});

it.each([
  `vi.stubEnv('TMPDIR', folder);`,
  `vi.spyOn(store, 'open');`,
  `if (process.env.CI === 'true') return;`,
  `start(['worker'], { env: { DELEGATE_LOG_LEVEL: 'info' } });`,
])('a file shares a process although it has: %s', (source) => {
  expect(needsOwnProcess([source])).toBe(false);
});

it('a hook at the top level needs its own process only in a helper', () => {
  const hook = 'afterEach(close);';
  expect([needsOwnProcess([hook]), needsOwnProcess(['', hook])]).toEqual([false, true]);
});

it('the file that gives up root has its own process, and one that only uses the harness does not', () => {
  const isolated = isolatedFiles();
  expect(isolated).toContain('test/sandbox/as-user.test.ts');
  expect(isolated).not.toContain('test/workflows/loop.test.ts');
});
