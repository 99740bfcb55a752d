import { setTimeout as sleep } from 'node:timers/promises';
import { indent } from '../output/layout.js';
import type { Style } from '../output/terminal.js';
import { isTerminal, print } from '../output/terminal.js';

const READING_MS = 2000;

/** Prints a heading. On a terminal it first pauses, so that a person can read the previous section. */
export async function scene(title: string): Promise<void> {
  if (isTerminal(process.stdout)) await sleep(READING_MS);
  print(`\n${title}`, 'bold');
}

export function say(text: string, style?: Style): void {
  print(indent(text), style);
}

export function quoteBlock(text: string): void {
  say(text.replace(/^/gm, '│ '));
}

/** Prints the claim if it holds, and otherwise ends the demo with an error. */
export function verify(holds: boolean, claim: string): void {
  if (!holds) throw new Error(`The demo could not confirm this: ${claim}`);
  say(`✓ ${claim}`, 'green');
}
