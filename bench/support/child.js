import { fork } from 'node:child_process';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { openChannel } from './channel.js';

/**
 * Runs a module that calls `joinParent`. `ready` gives what the child reports by calling `ready`, and
 * rejects if it ends before that.
 */
export function startChild(url, settings, { methods = {}, nodeFlags = [] } = {}) {
  const path = fileURLToPath(url);
  const child = fork(path, [JSON.stringify(settings)], {
    execArgv: nodeFlags,
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  let output = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (output = (output + text).slice(-4096)));
  const exited = new Promise((resolve) => child.on('close', resolve));

  let markReady;
  const ready = new Promise((resolve, reject) => {
    markReady = resolve;
    exited.then(() => reject(new Error(`${basename(path)} ended before it was ready.\n${output}`)));
  });
  return {
    pid: child.pid,
    ready,
    exited,
    call: openChannel(child, { ...methods, ready: markReady }),
    output: () => output,
    kill(signal = 'SIGKILL') {
      child.kill(signal);
      return exited;
    },
  };
}

/** The child's side: its settings, and a way to call the parent. It never outlives the parent. */
export function joinParent(methods = {}) {
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  return { settings: JSON.parse(process.argv[2]), callParent: openChannel(process, methods) };
}
