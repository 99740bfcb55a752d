import { DelegateError, messageOf } from '../core/errors.js';
import { rowsTable } from './output/format.js';
import { note } from './output/terminal.js';

export const EXIT = { failure: 1, usage: 2, interrupted: 130 } as const;

export function reportError(error: unknown): void {
  note(`error: ${messageOf(error)}`, 'red');
  if (error instanceof DelegateError && error.suggestions.length > 0) note(rowsTable(error.suggestions));
  if (process.env.DELEGATE_DEBUG) console.error(error);
}

/** Ends the process once its output is written, even if a configuration file has left a socket or a timer open. */
export async function exit(): Promise<never> {
  const flushed = [process.stdout, process.stderr].map(
    (stream) => new Promise((done) => stream.write('', done)),
  );
  await Promise.all(flushed);
  process.exit();
}

/** Under `npm run`, one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const ECHO_MS = 500;

/** Aborts on the first SIGINT or SIGTERM. A second SIGINT ends the process at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  process.on('SIGTERM', () => controller.abort());
  process.on('SIGINT', () => {
    firstAt ??= Date.now();
    if (Date.now() - firstAt > ECHO_MS) process.exit(EXIT.interrupted);
    controller.abort();
  });
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener('abort', () => resolve(), { once: true });
  });
}
