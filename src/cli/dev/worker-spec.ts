import { resolve } from 'node:path';
import { DEFAULT_TASK_QUEUE } from '../../core/stored/names.js';
import { loadConfig } from '../../worker/config/load-config.js';
import type { ConfigFlag, TemporalFlags } from '../flags.js';
import type { WorkerSpec } from './control.js';
import { fingerprint } from './fingerprint.js';

export type SpecFlags = ConfigFlag & Pick<TemporalFlags, 'taskQueue'>;

/** The worker that this process would run. It throws what is wrong with the configuration, before anything starts. */
export async function workerSpec(flags: SpecFlags): Promise<WorkerSpec> {
  // Copy the environment before loading the configuration. That may add variables, and will add them again in the
  // worker.
  const env = { ...process.env };
  const { file, agents, limits, store } = await loadConfig({ file: flags.config, requireModel: true });
  const taskQueue = flags.taskQueue ?? (env.DELEGATE_TASK_QUEUE || DEFAULT_TASK_QUEUE);
  const files = [file, '.mcp.json', 'package-lock.json'].filter((path) => typeof path === 'string');
  return {
    env,
    configFile: flags.config === undefined ? undefined : resolve(flags.config),
    taskQueue,
    fingerprint: fingerprint({ settings: { agents, limits, store, taskQueue }, files, env: process.env }),
  };
}
