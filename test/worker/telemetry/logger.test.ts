import { ApplicationFailure } from '@temporalio/common';
import { expect, test } from 'vitest';
import { createLogger, logSettings, type LogSettings } from '../../../src/worker/telemetry/logger.js';

function capture(settings: Partial<LogSettings> = {}) {
  const lines: string[] = [];
  const redact = (text: string) => text.replaceAll('key"123456', '[redacted]');
  const logger = createLogger({ level: 'info', format: 'json', ...settings }, redact, (line) =>
    lines.push(line),
  );
  return { logger, lines, records: () => lines.map((line) => JSON.parse(line)) };
}

test.each([
  [{}, false, { level: 'warn', format: 'json' }],
  [{}, true, { level: 'warn', format: 'text' }],
  [{ DELEGATE_LOG_LEVEL: ' DEBUG ', DELEGATE_LOG_FORMAT: 'json' }, true, { level: 'debug', format: 'json' }],
  [{ DELEGATE_LOG_LEVEL: '', DELEGATE_LOG_FORMAT: 'text' }, false, { level: 'warn', format: 'text' }],
])('%j, with a terminal %s, gives %j', (env, isTerminal, settings) => {
  expect(logSettings(env, isTerminal)).toEqual(settings);
});

test('an unknown level is refused, with the choices', () => {
  expect(() => logSettings({ DELEGATE_LOG_LEVEL: 'loud' }, false)).toThrow(
    /DELEGATE_LOG_LEVEL is "loud".*warn, error, off/,
  );
});

test('off writes not even an error', () => {
  const { logger, lines } = capture({ level: 'off' });
  logger.error('Worker failed');
  expect(lines).toEqual([]);
});

test('keeps of Temporal’s fields only those that hold no payload', () => {
  const { logger, records } = capture();
  const meta = {
    workflowId: 'id-1:delivery',
    workflowType: 'delivery',
    attempt: 2,
    task: '{"input":"the task"}',
  };
  logger.error('Trouble', meta);
  expect(records()).toEqual([
    {
      time: expect.stringMatching(/Z$/),
      level: 'error',
      message: 'Trouble',
      component: 'temporal',
      delegation_id: 'id-1',
      attempt: 2,
    },
  ]);
});

test.each([
  ['Workflow failed', structuredClone(ApplicationFailure.nonRetryable('the answer', 'schema_mismatch'))],
  ['Activity failed', ApplicationFailure.retryable('the prompt', 'provider_error')],
  ['Activity failed', ApplicationFailure.retryable('handed on', 'worker_stopped')],
])('an expected "%s" is only for debugging, and never quotes its error', (message, error) => {
  const { logger, records } = capture({ level: 'debug' });
  logger.warn(message, { error, workflowType: 'delegation' });
  expect(records()).toEqual([{ time: expect.any(String), level: 'debug', message, component: 'temporal' }]);
});

test('a bug keeps its stack, without keys', () => {
  const { logger, records } = capture();
  logger.warn('Workflow failed', { error: structuredClone(new TypeError('no key"123456')) });
  expect(records()).toMatchObject([
    {
      level: 'warn',
      error: 'no [redacted]',
      stack: expect.stringMatching(/^TypeError: no \[redacted]\n\s+at /),
    },
  ]);
});

test.each(['json', 'text'] as const)('no text breaks a %s line or steers a terminal', (format) => {
  const { logger, lines } = capture({ format });
  logger.warn('one\ntwo\x1b[2J', { sdkComponent: 'delegate', agent: 'a\r\x9b\u2028\u202Eb' });
  expect(lines).toEqual([expect.stringMatching(/^[ -~]*one[ -~]*agent[ -~]*\n$/)]);
});

test('a text line is the time, the level, the message and the fields', () => {
  const { logger, lines } = capture({ format: 'text' });
  logger.info('Delegation ended', {
    sdkComponent: 'delegate',
    agent: 'code reviewer',
    error_code: null,
    seconds: 1.5,
  });
  expect(lines[0]).toMatch(/^\d\d:\d\d:\d\d INFO {2}Delegation ended agent="code reviewer" seconds=1.5\n$/);
});
