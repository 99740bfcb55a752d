import ignore, { type Ignore } from 'ignore';
import picomatch from 'picomatch';
import { parentsOf, spelling } from './paths.js';

export const GITIGNORE = '.gitignore';

export interface IgnoreOptions {
  /** `shareIn.ignore`. A glob with no slash matches a name at any depth, and a `!glob` takes away from the rest. */
  globs?: readonly string[] | undefined;
  /** Whether `.git` is ignored, at any depth. */
  git?: boolean | undefined;
}

/** Decides which paths of a workspace are ignored. Whatever lies in an ignored folder is ignored too. */
export class IgnoreRules {
  private readonly matchesGlob: (path: string, isFolder: boolean) => boolean;
  private readonly gitignores = new Map<string, Ignore>();
  private readonly folders = new Map<string, string | undefined>();

  constructor(private readonly options: IgnoreOptions) {
    const globs = options.globs ?? [];
    const included = globMatcher(globs.filter((glob) => !glob.startsWith('!')));
    const excepted = globMatcher(globs.filter((glob) => glob.startsWith('!')).map((glob) => glob.slice(1)));
    this.matchesGlob = (path, isFolder) => included(path, isFolder) && !excepted(path, isFolder);
  }

  /** Adds the text of the `.gitignore` in `folder` (`''` is the top). Add it before asking about a path below there. */
  addGitignore(folder: string, text: string): void {
    const rules = ignore({ ignoreCase: false, allowRelativePaths: true });
    this.gitignores.set(spelling(folder), rules.add(spelling(text.replace(/^\uFEFF/, ''))));
  }

  /** What ignores a path: `shareIn.ignore`, `.git`, or the path of a `.gitignore`. `undefined` when nothing does. */
  ignoredBy(path: string, isFolder = false): string | undefined {
    if (path === '') return undefined;
    const spelt = spelling(path);
    return isFolder ? this.folderIgnoredBy(spelt) : this.decide(spelt, false);
  }

  private folderIgnoredBy(folder: string): string | undefined {
    if (!this.folders.has(folder)) this.folders.set(folder, this.decide(folder, true));
    return this.folders.get(folder);
  }

  private decide(path: string, isFolder: boolean): string | undefined {
    const slash = path.lastIndexOf('/');
    const inherited = slash === -1 ? undefined : this.folderIgnoredBy(path.slice(0, slash));
    if (inherited !== undefined) return inherited;
    if (this.options.git && path.slice(slash + 1).toLowerCase() === '.git') return '.git';
    if (this.matchesGlob(path, isFolder)) return 'shareIn.ignore';

    // As in git, the nearest file that has a rule for the path decides.
    for (const folder of ['', ...parentsOf(path)].reverse()) {
      const prefix = folder === '' ? '' : `${folder}/`;
      const verdict = this.verdictOf(folder, path.slice(prefix.length), isFolder);
      if (verdict?.ignored) return prefix + GITIGNORE;
      if (verdict?.unignored) return undefined;
    }
    return undefined;
  }

  /** What one file's rules say of a path whose folder is known not to be ignored. */
  private verdictOf(folder: string, path: string, isFolder: boolean): ReturnType<Ignore['test']> | undefined {
    const rules = this.gitignores.get(folder);
    const slash = path.lastIndexOf('/');
    // A nearer file may have taken back a folder that this one ignores, which the library cannot know.
    if (rules && slash !== -1 && rules.ignores(path.slice(0, slash + 1))) {
      rules.add(parentsOf(path).map((parent) => `!/${parent.replace(/[\\*?[\]]/g, '\\$&')}/`));
    }
    return rules?.test(isFolder ? `${path}/` : path);
  }
}

function globMatcher(globs: string[]): (path: string, isFolder: boolean) => boolean {
  const matcher = (patterns: string[]) =>
    picomatch(patterns.map(fromTop).filter(Boolean), { dot: true, flags: 's' });
  const folders = matcher(globs);
  const files = matcher(globs.filter((glob) => !glob.endsWith('/')));
  return (path, isFolder) => (isFolder ? folders(path) : files(path));
}

/** `dist/**` stands for what is in the folder, so that a `!glob` can take some of that back. */
function fromTop(glob: string): string {
  const bare = spelling(glob).replace(/\/$/, '');
  if (!bare.includes('/')) return bare && `**/${bare}`;
  return bare.replace(/^\.?\//, '').replace(/\/\*\*$/, '/**/*');
}
