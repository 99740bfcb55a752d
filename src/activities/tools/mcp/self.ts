/** A worker that loaded `delegate mcp` would let its agents delegate past every limit on depth, count and taint. */
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** What `delegate mcp` calls itself in the handshake. */
export const OWN_SERVER_NAME = 'durable-delegate';

/** Set for every server that a worker starts. `delegate mcp` refuses to run under it. */
export const INSIDE_WORKER = { DELEGATE_INSIDE_WORKER: '1' };

const PACKAGE =
  /(^|[/=])(durable-)?delegate(\.(cmd|exe|ps1|git))?([@#][^/]*)?\/?$|durable-delegate[^/]*\.tgz$/i;
const INSTALLED_MAIN = /durable-delegate\/dist\/cli\/main\.js$/;
const OWN_MAIN = fileURLToPath(new URL('../../../../dist/cli/main.js', import.meta.url));

/** Whether a command line runs `delegate mcp`: directly, or through a shell, `node` or a package runner. */
export function startsDelegateMcp(commandLine: string[], cwd: string): boolean {
  const words = commandLine.flatMap((argument) => argument.replaceAll('\\', '/').split(/[\s"';&|]+/));
  const program = words.findIndex(
    (word) => PACKAGE.test(word) || INSTALLED_MAIN.test(word) || resolve(cwd, word) === OWN_MAIN,
  );
  return program >= 0 && words.includes('mcp', program + 1);
}
