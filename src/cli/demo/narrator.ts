import { setTimeout as sleep } from 'node:timers/promises';
import { indent } from '../output/layout.js';
import type { Style } from '../output/terminal.js';
import { isTerminal, print } from '../output/terminal.js';

const READING_MS = 2000;

/** Opens a scene, after giving a person the time to read the last. */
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

/** States what the evidence shows, or ends the demo if it does not. */
export function verify(holds: boolean, claim: string): void {
  if (!holds) throw new Error(`The demo could not confirm this: ${claim}`);
  say(`✓ ${claim}`, 'green');
}
