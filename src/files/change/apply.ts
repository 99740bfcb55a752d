import { lstatSync, type Stats } from 'node:fs';
import { copyFile, link, mkdir, mkdtemp, readdir, rename, rm, rmdir, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { DelegateError, messageOf } from '../../core/errors.js';
import type { Applied } from '../../core/public-data.js';
import { quote } from '../../core/text/text.js';
import { systemCode } from '../../store/error-code.js';
import type { Store } from '../../store/store.js';
import { realFolder, writeDraft } from '../disk.js';
import { mapEach } from '../map-each.js';
import { parentsOf } from '../paths.js';
import type { FileChange } from './change.js';
import { isInGitFolder } from './git-folder.js';
import { conflictError, planApply, type Step } from './plan-apply.js';

/** Makes a change in `folder`, wholly or not at all. */
export async function applyChange(store: Store, change: FileChange[], folder: string): Promise<Applied> {
  try {
    const root = await realFolder(folder);
    if (isInGitFolder(root)) {
      const message = `Nothing was applied: ${quote(folder)} is in a .git. Name the working tree.`;
      throw new DelegateError('invalid_argument', message);
    }
    const steps = await planApply(root, change);
    if (steps.length > 0) await carryOut(store, root, steps);
    return {
      written: steps.filter(({ after }) => after).map(({ path }) => path),
      deleted: steps.filter(({ after }) => !after).map(({ path }) => path),
    };
  } catch (cause) {
    if (systemCode(cause) === undefined) throw cause;
    const message = `Nothing was applied to ${quote(folder)} (${messageOf(cause)}). Name a folder that can be written.`;
    throw new DelegateError('invalid_argument', message, { cause });
  }
}

/** Fetches every new file before it touches an old one. Deletions go first, because they may free a name. */
async function carryOut(store: Store, root: string, steps: Step[]): Promise<void> {
  await mkdir(root, { recursive: true });
  const edit = new FolderEdit(root, await mkdtemp(join(root, '.applying-')));
  try {
    const drafts = await mapEach(steps, async (step) => {
      if (!step.after) return { step };
      const draft = edit.spareName();
      await writeDraft(store, draft, {
        sha256: step.after.sha256,
        executable: step.executable,
        replaces: step.found,
      });
      return { step, draft };
    });
    for (const { step, draft } of drafts) if (!draft) await edit.delete(step);
    for (const { step, draft } of drafts) if (draft) await edit.put(step, draft);
  } catch (error) {
    await edit.undo();
    throw error;
  }
  await edit.finish();
}

/** Changes to a folder that can be rolled back. Replaced and deleted files are kept in `spare` until the end. */
class FolderEdit {
  private readonly undoSteps: (() => Promise<unknown>)[] = [];
  private readonly maybeEmpty = new Set<string>();
  private names = 0;

  constructor(
    private readonly root: string,
    private readonly spare: string,
  ) {}

  spareName(): string {
    return join(this.spare, String(this.names++));
  }

  async delete(step: Step): Promise<void> {
    const target = await this.reach(step.path);
    checkUnchanged(step, statsNow(target));
    await this.moveAside(target);
    for (const parent of parentsOf(step.path)) this.maybeEmpty.add(parent);
  }

  async put(step: Step, draft: string): Promise<void> {
    const target = await this.reach(step.path);
    const now = statsNow(target);
    if (!step.found && now?.isDirectory() && (await holdsOnlyFolders(target))) await this.moveAside(target);
    else checkUnchanged(step, now);

    // The old file keeps its name until the new one takes it, so a crash leaves one or the other.
    const old = step.found && this.spareName();
    if (old) await link(target, old).catch(() => copyFile(target, old));
    await rename(draft, target);
    this.undoSteps.push(() => (old ? rename(old, target) : unlink(target)));
  }

  /** If a step cannot be undone, `spare` stays, since it then holds the only copy of a file. */
  async undo(): Promise<void> {
    const failures: unknown[] = [];
    for (const step of this.undoSteps.reverse()) await step().catch((error: unknown) => failures.push(error));
    if (failures.length > 0) {
      const message = `The change failed, and could not be fully rolled back (${messageOf(failures[0])}). Restore what is missing from ${this.spare}.`;
      throw new DelegateError('invalid_argument', message, { cause: failures[0] });
    }
    await rm(this.spare, { recursive: true, force: true });
  }

  /** Like git, it removes the folders that the deletions have emptied. */
  async finish(): Promise<void> {
    await rm(this.spare, { recursive: true, force: true }).catch(() => undefined);
    for (const folder of [...this.maybeEmpty].sort().reverse()) {
      await rmdir(join(this.root, folder)).catch(() => undefined);
    }
  }

  /** A path's place on disk, with its folders made. They are checked again, since fetching files takes time. */
  private async reach(path: string): Promise<string> {
    for (const folder of parentsOf(path).map((parent) => join(this.root, parent))) {
      const stats = statsNow(folder);
      if (stats?.isDirectory()) continue;
      if (stats) throw changedMeanwhile(path);
      await mkdir(folder);
      this.undoSteps.push(() => rmdir(folder));
    }
    return join(this.root, path);
  }

  private async moveAside(target: string): Promise<void> {
    const aside = this.spareName();
    await rename(target, aside);
    this.undoSteps.push(() => rename(aside, target));
  }
}

/** This is synchronous because paths are checked one by one, which is several times slower on the thread pool. */
function statsNow(place: string): Stats | undefined {
  return lstatSync(place, { throwIfNoEntry: false });
}

function checkUnchanged({ path, found }: Step, now: Stats | undefined): void {
  const fields = ['ino', 'mode', 'size', 'mtimeMs'] as const;
  if (fields.some((field) => found?.[field] !== now?.[field])) throw changedMeanwhile(path);
}

function changedMeanwhile(path: string): DelegateError {
  return conflictError([{ path, fault: 'changed while the change was being applied' }]);
}

async function holdsOnlyFolders(folder: string): Promise<boolean> {
  return (await readdir(folder, { recursive: true, withFileTypes: true })).every((entry) =>
    entry.isDirectory(),
  );
}
