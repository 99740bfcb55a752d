import { messageOf } from '../../core/errors.js';

export interface Verdict {
  status: 'ok' | 'warning' | 'problem' | 'skipped';
  /** The message of a warning or a problem says how to fix it. */
  messages: string[];
}

export interface Check extends Verdict {
  name: string;
}

export const ok = (message: string): Verdict => ({ status: 'ok', messages: [message] });
export const problem = (message: string): Verdict => ({ status: 'problem', messages: [message] });
export const skipped = (message: string): Verdict => ({ status: 'skipped', messages: [message] });

/** Returns `undefined` when there are no messages. */
export function ifAny(status: 'warning' | 'problem', messages: string[]): Verdict | undefined {
  return messages.length > 0 ? { status, messages } : undefined;
}

/** An error that is thrown becomes a problem. This package's errors already say what to do. */
export async function check(name: string, judge: () => Verdict | Promise<Verdict>): Promise<Check> {
  try {
    return { name, ...(await judge()) };
  } catch (error) {
    return { name, ...problem(messageOf(error)) };
  }
}
