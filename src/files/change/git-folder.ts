/** HFS+ leaves these characters out when it compares names. */
const INVISIBLE = /[\u200C-\u200F\u202A-\u202E\u206A-\u206F\uFEFF]/g;
/** NTFS drops trailing dots and spaces, knows the short name `GIT~1`, and reads what follows a colon as a stream. */
const GIT_NAME = /^(\.git|git~1)[. ]*(:|$)/i;

/** Whether some file system would take a path to be, or to lie in, a `.git`. Hooks there run as the user. */
export function isInGitFolder(path: string): boolean {
  return path.split(/[/\\]/).some((name) => GIT_NAME.test(name.replace(INVISIBLE, '')));
}
