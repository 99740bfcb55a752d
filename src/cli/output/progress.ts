import { clearScreenDown, moveCursor } from 'node:readline';
import type { Delegation } from '../../core/public-data.js';
import { preview } from '../../core/text/text.js';
import { progressLine } from './format.js';
import { duration } from './layout.js';
import { isTerminal, note, printable } from './terminal.js';

export interface ProgressView {
  show(delegations: Delegation[]): void;
  /** Removes whatever is live. */
  clear(): void;
}

/** On standard error: lines redrawn in place on a terminal, and otherwise a line for each change. */
export function progressView(): ProgressView {
  return isTerminal(process.stderr) ? liveView(process.stderr) : plainView();
}

function label({ delegation_id, target_agent_id }: Delegation): string {
  return `${delegation_id.slice(0, 8)} ${preview(target_agent_id, 30)}`;
}

function plainView(): ProgressView {
  const shown = new Map<string, string>();
  return {
    show(delegations) {
      for (const delegation of delegations) {
        const line = `${label(delegation)}: ${progressLine(delegation)}`;
        if (shown.get(delegation.delegation_id) !== line) note(line);
        shown.set(delegation.delegation_id, line);
      }
    },
    clear: () => undefined,
  };
}

/** With wrapping off, a line takes one row however wide its characters are. */
const WRAP = { off: '\x1b[?7l', on: '\x1b[?7h' };

function liveView(stream: NodeJS.WriteStream): ProgressView {
  let rows = 0;
  const clear = (): void => {
    moveCursor(stream, 0, -rows);
    stream.write('\r');
    clearScreenDown(stream);
    rows = 0;
  };
  return {
    show(delegations) {
      const lines = delegations.map((delegation) => {
        const end = delegation.completed_at === null ? Date.now() : Date.parse(delegation.completed_at);
        const age = duration(end - Date.parse(delegation.created_at));
        return `${printable(`${label(delegation)} (${age}): ${progressLine(delegation)}`)}\n`;
      });
      clear();
      stream.write(WRAP.off + lines.join('') + WRAP.on);
      rows = lines.length;
    },
    clear,
  };
}
