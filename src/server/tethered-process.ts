import { spawn } from 'node:child_process';

/** A script that kills the program when its own standard input closes, which happens even if the parent gets SIGKILL. */
const WATCHDOG = `process.stdin.resume().on('close', () => process.kill(Number(process.argv[1]), 'SIGKILL'))`;

const STOP_GRACE_MS = 3000;

export interface TetheredProcess {
  pid: number;
  /** The end of what it has written to standard output and standard error. */
  output: () => string;
  hasExited: () => boolean;
  exited: Promise<void>;
  stop: () => Promise<void>;
}

/**
 * Starts a program that cannot outlive this process. It has a process group of its own, so that Ctrl-C
 * reaches only its owner, who may need it while shutting down.
 */
export function spawnTethered(program: string, args: string[], env: NodeJS.ProcessEnv): TetheredProcess {
  const apart = { detached: true, windowsHide: true };
  const child = spawn(program, args, { ...apart, env, stdio: ['ignore', 'pipe', 'pipe'] });
  const watchdog =
    child.pid === undefined
      ? undefined
      : spawn(process.execPath, ['-e', WATCHDOG, String(child.pid)], {
          ...apart,
          env: { ...env, NODE_OPTIONS: '' },
          stdio: ['pipe', 'ignore', 'ignore'],
        });

  let output = '';
  const keep = (text: string): void => {
    output = (output + text).slice(-8192);
  };
  child.stdout.setEncoding('utf8').on('data', keep);
  child.stderr.setEncoding('utf8').on('data', keep);
  child.on('error', (error) => keep(error.message));
  watchdog?.on('error', (error) => keep(error.message));
  child.on('exit', () => watchdog?.kill('SIGKILL'));

  let hasExited = false;
  const exited = new Promise<void>((resolve) => {
    child.on('close', () => {
      hasExited = true;
      resolve();
    });
  });

  return {
    pid: child.pid ?? -1,
    output: () => output,
    hasExited: () => hasExited,
    exited,
    async stop() {
      child.kill('SIGTERM');
      const deadline = setTimeout(() => child.kill('SIGKILL'), STOP_GRACE_MS);
      await exited;
      clearTimeout(deadline);
    },
  };
}
