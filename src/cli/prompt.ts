/** Reading a person's decision at the terminal. */
import { createInterface } from 'node:readline';

const CTRL_C = 0x03;
/** A prompt appears only once the keyboard has been still for this long. */
const QUIET_MS = 750;

/** Piped input was written before any question was shown, so it never counts as a person's answer. */
export function canPrompt(): boolean {
  return process.stdin.isTTY && process.stdin.readable && process.stderr.isTTY;
}

/** One line that was typed after the prompt appeared. It is `undefined` after Ctrl-D, or once `signal` fires. */
export async function prompt(text: string, signal: AbortSignal): Promise<string | undefined> {
  await discardTypedAhead(signal);
  if (signal.aborted) return undefined;
  const lines = createInterface({ input: process.stdin, output: process.stderr, historySize: 0, signal });
  lines.on('SIGINT', interrupt);
  const line = await new Promise<string | undefined>((resolve) => {
    lines.once('close', resolve).question(text, resolve);
  });
  lines.close();
  if (line === undefined) process.stderr.write('\n');
  return line;
}

/** In raw mode the terminal also hands over a line that has no Enter yet. */
async function discardTypedAhead(signal: AbortSignal): Promise<void> {
  const { stdin } = process;
  let end!: () => void;
  const quiet = new Promise<void>((resolve) => (end = resolve));
  // If the process was stalled, input may be waiting behind the timer. It is read before the immediate runs.
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(end)), QUIET_MS);
  const discard = (typed: Buffer): void => {
    clearImmediate(immediate);
    timer.refresh();
    if (typed.includes(CTRL_C)) interrupt();
  };
  signal.addEventListener('abort', end);
  stdin.setRawMode(true).on('data', discard).resume();
  if (!signal.aborted) await quiet;
  stdin.off('data', discard).setRawMode(false).pause();
  signal.removeEventListener('abort', end);
  clearTimeout(timer);
}

/** In raw mode, Ctrl-C is only a character. */
function interrupt(): void {
  process.kill(process.pid, 'SIGINT');
}
