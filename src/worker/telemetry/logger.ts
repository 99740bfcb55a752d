import { DefaultLogger, type Logger, type LogLevel } from '@temporalio/worker';
import { DelegateError } from '../../core/errors.js';
import { quote } from '../../core/text/text.js';
import { type LogRecord, toRecord } from './log-record.js';

const LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'off'] as const;
const FORMATS = ['json', 'text'] as const;

export interface LogSettings {
  level: (typeof LEVELS)[number];
  format: (typeof FORMATS)[number];
}

export function logSettings(env: NodeJS.ProcessEnv, isTerminal: boolean): LogSettings {
  return {
    level: choice(env, 'DELEGATE_LOG_LEVEL', LEVELS) ?? 'warn',
    format: choice(env, 'DELEGATE_LOG_FORMAT', FORMATS) ?? (isTerminal ? 'text' : 'json'),
  };
}

/** Writes one line for each entry. Text is redacted before it is escaped, because escaping could hide a key. */
export function createLogger(
  { level, format }: LogSettings,
  redact: (text: string) => string,
  write: (line: string) => void,
): Logger {
  const isShown = (of: LogLevel): boolean =>
    LEVELS.indexOf(of.toLowerCase() as LogSettings['level']) >= LEVELS.indexOf(level);

  return new DefaultLogger(level === 'off' ? 'ERROR' : (level.toUpperCase() as LogLevel), (entry) => {
    const record = toRecord(entry, redact);
    if (!isShown(record.level)) return;
    const time = new Date(Number(entry.timestampNanos / 1_000_000n)).toISOString();
    write(`${escapeControls(format === 'json' ? jsonLine(time, record) : textLine(time, record))}\n`);
  });
}

function jsonLine(time: string, { level, message, fields }: LogRecord): string {
  return JSON.stringify({ time, level: level.toLowerCase(), message, ...fields });
}

function textLine(
  time: string,
  { level, message, fields: { component, stack, ...fields } }: LogRecord,
): string {
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined && value !== null)
    .map(
      ([name, value]) =>
        `${name}=${/^[\w./:-]+$/.test(String(value)) ? String(value) : JSON.stringify(value)}`,
    );
  return [time.slice(11, 19), level.padEnd(5), message, ...pairs].join(' ');
}

/** Escapes control characters, so that logged text cannot forge a line or control a terminal. */
function escapeControls(line: string): string {
  return line.replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function choice<Choice extends string>(
  env: NodeJS.ProcessEnv,
  name: string,
  choices: readonly Choice[],
): Choice | undefined {
  const given = env[name]?.trim() ?? '';
  const chosen = choices.find((candidate) => candidate === given.toLowerCase());
  if (chosen !== undefined || given === '') return chosen;
  throw new DelegateError(
    'invalid_argument',
    `${name} is ${quote(given)}. Choose one of: ${choices.join(', ')}.`,
  );
}
