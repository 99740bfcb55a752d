import type { Delegation, Output } from '../public-data.js';
import { first, type Journal } from '../stored/journal.js';

/** The files that the worker agent wrote and that still exist, and those that it was given and removed. */
export function toFileChanges(journal: Journal): Pick<Delegation, 'outputs' | 'deleted'> {
  const shared = new Set(first(journal, 'resolved')?.seeded_paths);
  const outputs = new Map<string, Output>();
  const deleted = new Set<string>();
  for (const entry of journal.entries) {
    if (entry.type !== 'files_written' && entry.type !== 'files_changed') continue;
    for (const path of entry.type === 'files_changed' ? entry.deleted : []) {
      // A file that this run never wrote came from the host, or from the run that this one continues.
      if (!outputs.delete(path)) shared.add(path);
      if (shared.has(path)) deleted.add(path);
    }
    for (const output of entry.written) {
      outputs.set(output.path, output);
      deleted.delete(output.path);
    }
  }
  return {
    outputs: [...outputs.values()].sort((a, b) => (a.path < b.path ? -1 : 1)),
    deleted: [...deleted].sort(),
  };
}
