import { messageOf } from '../../core/errors.js';

export interface Verdict {
  status: 'ok' | 'warning' | 'problem' | 'skipped';
  /** Unless all is well, each says how to fix it. */
  messages: string[];
}

export interface Check extends Verdict {
  name: string;
}

export const ok = (message: string): Verdict => ({ status: 'ok', messages: [message] });
export const problem = (message: string): Verdict => ({ status: 'problem', messages: [message] });
export const skipped = (message: string): Verdict => ({ status: 'skipped', messages: [message] });

/** `undefined` when there is nothing to tell. */
export function ifAny(status: 'warning' | 'problem', messages: string[]): Verdict | undefined {
  return messages.length > 0 ? { status, messages } : undefined;
}

/** This package's errors name their remedy, so one that is thrown is the finding. */
export async function check(name: string, judge: () => Verdict | Promise<Verdict>): Promise<Check> {
  try {
    return { name, ...(await judge()) };
  } catch (error) {
    return { name, ...problem(messageOf(error)) };
  }
}
