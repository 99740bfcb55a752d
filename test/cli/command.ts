import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';

export const MAIN = join(import.meta.dirname, '../../dist/cli/main.js');

/** A test's command is short and the cores are full. It then takes a third less CPU without V8's background work. */
const V8_FLAGS = ['--no-opt', '--single-threaded-gc'];

export interface Ending {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface Running {
  child: ChildProcessWithoutNullStreams;
  /** Grows as the command writes. */
  output: { stdout: string; stderr: string };
  ended: Promise<Ending>;
}

export interface Where {
  cwd: string;
  env?: NodeJS.ProcessEnv;
  input?: string | Buffer;
  main?: string;
}

export function start(args: string[], { cwd, env, input = '', main = MAIN }: Where): Running {
  const child = spawn(process.execPath, [...V8_FLAGS, main, ...args], {
    cwd,
    env: { ...process.env, ...env },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  child.stdin.on('error', () => undefined).end(input);
  return { child, output, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
}

export function delegate(args: string[], where: Where): Promise<Ending> {
  return start(args, where).ended;
}

/** A port of our own, which hangs up on whoever connects. */
export async function occupiedPort(): Promise<{ port: number; close(): void }> {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: (server.address() as AddressInfo).port, close: () => server.close() };
}

export const STACK_FRAME = /^\s+at .*:\d+:\d+\)?$/m;
