import { readFileSync } from 'node:fs';

/** `resourceUsage().maxRSS` would be the parent's, which a process inherits across a fork. */
export function peakResidentBytes(pid = 'self') {
  const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  return kibibytes * 1024;
}
