import { DelegateError } from '../../core/errors.js';
import { startServer } from '../../server/embedded-server.js';
import { reportError } from '../exit.js';
import { note } from '../output/terminal.js';
import type { Control, DevRequest, DevStatus, WorkerSpec } from './control.js';
import { claimControl } from './control.js';
import { createDevFolder, DATABASE, rememberPorts } from './folder.js';
import type { PortFlags } from './ports.js';
import { choosePorts } from './ports.js';
import { WorkerPool } from './worker-pool.js';

export interface DevOptions extends PortFlags {
  background: boolean;
  /** Without it there is no worker until a command asks for one. */
  spec?: WorkerSpec;
}

export interface Dev {
  status(): DevStatus;
  answer(request: DevRequest, commandEnded: AbortSignal): Promise<DevStatus | undefined>;
  stop(): void;
  /** Resolves when everything has stopped: to the fault that was the cause, if one was. */
  stopped: Promise<{ fault?: unknown }>;
}

const REACHABLE_CHECK_MS = 1000;

/** Runs this folder's server and worker from this process. `undefined` when another process already does. */
export async function startDev(options: DevOptions): Promise<Dev | undefined> {
  createDevFolder();
  const control = await claimControl();
  if (!control) return undefined;
  const starting = supervise(control, options);
  control.onRequest(async (request, commandEnded) => (await starting).answer(request, commandEnded));
  try {
    return await starting;
  } catch (error) {
    control.release();
    throw error;
  }
}

async function supervise(control: Control, options: DevOptions): Promise<Dev> {
  const { background, spec } = options;
  const { port, uiPort } = await choosePorts(options);
  const server = await startServer({ port, uiPort, dbFile: DATABASE, onProgress: note });
  rememberPorts({ port, ui_port: uiPort });

  let stopping = false;
  let end: (ending: { fault?: unknown }) => void;
  const stopped = new Promise<{ fault?: unknown }>((resolve) => (end = resolve));
  // If the worker is lost, the next `run` starts one for a background `dev`. Nothing would for a foreground one, so it
  // stops.
  const workers = new WorkerPool(server.address, background ? reportError : stop);
  const watch = setInterval(() => {
    if (!control.isReachable()) {
      stop(new DelegateError('unavailable', 'The .delegate folder has been deleted.'));
    }
  }, REACHABLE_CHECK_MS);

  function stop(fault?: unknown): void {
    if (stopping) return;
    stopping = true;
    clearInterval(watch);
    void (async () => {
      await workers.close(fault === undefined ? 'stop' : 'kill');
      await server.stop();
      control.release();
      end({ fault });
    })();
  }

  function status(): DevStatus {
    const { address, uiUrl = '' } = server;
    return { pid: process.pid, address, ui_url: uiUrl, background, worker: workers.status };
  }

  async function answer(request: DevRequest, commandEnded: AbortSignal): Promise<DevStatus | undefined> {
    if (request.type === 'stop') stop();
    const worker =
      request.type === 'serve' && background
        ? await workers.serve(request.spec, commandEnded)
        : workers.status;
    return stopping ? stopped.then(() => undefined) : { ...status(), worker };
  }

  void server.exited.then(() => stop(new DelegateError('unavailable', 'The Temporal server has ended.')));
  try {
    if (spec) await workers.serve(spec);
  } catch (error) {
    stop(error);
    await stopped;
    throw error;
  }
  return { status, answer, stop: () => stop(), stopped };
}
