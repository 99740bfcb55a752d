import { constants } from 'node:os';
import { DelegateError, messageOf } from '../core/errors.js';
import { systemCode } from './error-code.js';

/** Space can be freed with no change to the configuration, so a full store is worth trying again. */
export function fullError(subject: string, reason: string, cause: unknown): DelegateError {
  const message = `${subject} is full (${reason}). Free some space or raise its quota, then try again.`;
  return new DelegateError('unavailable', message, { cause });
}

/** The error for a disk that is full or read-only, if that is the cause. `subject` names what is on the disk. */
export function diskFault(subject: string, cause: unknown): DelegateError | undefined {
  // Node 20 has no name for EDQUOT, and reports only its number.
  const overQuota = (cause as NodeJS.ErrnoException | undefined)?.errno === -constants.errno.EDQUOT;
  if (overQuota) return fullError(subject, 'EDQUOT: disk quota exceeded', cause);
  const code = systemCode(cause);
  if (code === 'ENOSPC') return fullError(subject, messageOf(cause), cause);
  if (code !== 'EROFS') return undefined;
  const message = `${subject} is read-only (${messageOf(cause)}). Mount it for writing, or name another folder.`;
  return new DelegateError('not_configured', message, { cause });
}
