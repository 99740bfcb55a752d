import type { Delegation, Output } from '../public-data.js';
import { all, type EntryOf, first, type Journal } from '../stored/journal.js';

/** The paths that were shared with this delegation, in copy order. */
export function seededPaths(journal: Journal): string[] {
  const parts = all(journal, 'seeded').map(({ paths }) => paths);
  return (first(journal, 'resolved')?.seeded_paths ?? []).concat(...parts);
}

/** The files that the worker agent wrote and that still exist, and those that it was given and removed. */
export function toFileChanges(journal: Journal): Pick<Delegation, 'outputs' | 'deleted'> {
  const given = new Set(first(journal, 'files_changed') ? seededPaths(journal) : []);
  const outputs = new Map<string, Output>();
  const deleted = new Set<string>();
  let files = first(journal, 'resolved')?.workspace?.files ?? 0;
  for (const entry of changesOf(journal)) {
    for (const path of entry.deleted) {
      // A file that this run never wrote came from the host, or from the run that this one continues.
      if (!outputs.delete(path)) given.add(path);
      if (given.has(path)) deleted.add(path);
      files -= 1;
    }
    // The journal does not list inherited files. Writing over one shows in the workspace not growing.
    const fresh = entry.written.filter(({ path }) => !outputs.has(path) && !given.has(path));
    const restored = entry.written.filter(({ path }) => deleted.has(path));
    if (journal.request.continues && entry.workspace.files - files < fresh.length + restored.length) {
      for (const { path } of fresh) given.add(path);
    }
    files = entry.workspace.files;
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

type Change = Pick<EntryOf<'files_changed'>, 'workspace' | 'written' | 'deleted'>;

/** Each call's changes, with a list that took several entries joined again. */
function changesOf({ entries }: Journal): Change[] {
  const changes: Change[] = [];
  let goesOn = false;
  for (const entry of entries) {
    if (entry.type !== 'files_written' && entry.type !== 'files_changed') continue;
    const { written = [], deleted = [] } = (goesOn ? changes.pop() : undefined) ?? {};
    changes.push({
      workspace: entry.workspace,
      written: [...written, ...entry.written],
      deleted: [...deleted, ...(entry.type === 'files_changed' ? entry.deleted : [])],
    });
    goesOn = entry.left !== undefined;
  }
  return changes;
}
