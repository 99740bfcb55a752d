import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { Client, type Transport } from '@modelcontextprotocol/client';
import { expect, onTestFinished } from 'vitest';

export const MAIN = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));

/** The environment of a process that uses a test's server, task queue and store. */
export function environmentOf({
  where,
  store,
}: {
  where: { address: string; taskQueue: string };
  store: string;
}) {
  const own = {
    TEMPORAL_ADDRESS: where.address,
    DELEGATE_TASK_QUEUE: where.taskQueue,
    DELEGATE_STORE: store,
  };
  return { ...(process.env as Record<string, string>), ...own };
}

/** Runs a script with Node, and kills it when the test ends. */
export function startNode(args: string[], options: { env: NodeJS.ProcessEnv; cwd?: string }) {
  const child = spawn(process.execPath, args, options);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  }
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await ended;
  });
  /** Waits until a stream matches. */
  async function printed(name: keyof typeof output, pattern: RegExp) {
    await expect
      .poll(() => (pattern.test(output[name]) ? 'printed' : JSON.stringify(output)))
      .toBe('printed');
    return pattern.exec(output[name])!;
  }
  return { child, ended, printed };
}

/** The official client. `auto` negotiates the newest protocol, and `legacy` opens with `initialize`. */
export async function connectClient(transport: Transport, mode: 'auto' | 'legacy' = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  onTestFinished(() => client.close());
  await client.connect(transport);
  async function call(args: unknown, _meta?: Record<string, unknown>) {
    const result: any = await client.callTool({ name: 'delegate', arguments: args as any, _meta });
    const content = JSON.parse(result.content[0].text);
    expect(result.structuredContent).toEqual(content);
    return { content, isError: result.isError, first_party: result._meta.first_party };
  }
  return { client, call };
}
