import { MIB } from '../core/limits/limits.js';

/** A built-in sandbox as configured, with every default filled in. */
export interface SandboxSettings {
  kind: 'bubblewrap' | 'just-bash';
  /** The real paths of read-only folders, by their place in the workspace. */
  mounts: Record<string, string>;
  env: Record<string, string>;
  memoryBytes: number;
  maxProcesses: number;
  diskBytes: number;
  /** The worker's own files and folders, which are hidden even inside a folder that commands see. */
  hidden: string[];
}

export const DEFAULT_SETTINGS: Omit<SandboxSettings, 'kind'> = {
  mounts: {},
  env: {},
  memoryBytes: 2048 * MIB,
  maxProcesses: 512,
  diskBytes: 1024 * MIB,
  hidden: [],
};
