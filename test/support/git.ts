import { execFileSync } from 'node:child_process';

/** Runs git in a folder, with none of the machine's settings. It throws what git complains of. */
export function git(cwd: string, args: string[], input?: string): string {
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1', HOME: cwd };
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
  return execFileSync('git', [...identity, ...args], { cwd, env, input, encoding: 'utf8', stdio: 'pipe' });
}

/** Makes a folder a repository with one commit of all that git does not ignore. */
export function commitAll(folder: string): string {
  git(folder, ['init', '-q']);
  git(folder, ['add', '.']);
  git(folder, ['commit', '-qm', 'Start']);
  return folder;
}
