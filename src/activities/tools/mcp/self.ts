/** A worker that loaded `delegate mcp` would let its agents delegate past every limit on depth, count and taint. */

/** What `delegate mcp` calls itself in the handshake. */
export const OWN_SERVER_NAME = 'durable-delegate';

/** Set for every server that a worker starts. `delegate mcp` refuses to run under it. */
export const INSIDE_WORKER = { DELEGATE_INSIDE_WORKER: '1' };

const PROGRAM =
  /(^|[/=])(durable-)?delegate(@[^/]*|\.(cmd|exe|ps1|m?js|git)(#.*)?|#.*)?\/?$|durable-delegate[^/]*\.tgz$|(^|\/)(dist|src)\/cli\/main\.[jt]s$/i;

/** Whether a command line runs `delegate mcp`: directly, or through a shell, `node` or a package runner. */
export function startsDelegateMcp(commandLine: string[]): boolean {
  const words = commandLine.flatMap((argument) => argument.replaceAll('\\', '/').split(/[\s"';&|]+/));
  const program = words.findIndex((word) => PROGRAM.test(word));
  return program >= 0 && words.includes('mcp', program + 1);
}
