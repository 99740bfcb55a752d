import type { Secrets } from '../secrets.js';
import type { Findings, Place } from './place.js';

/** What the readers of a configuration's parts share. */
export interface Loading {
  cwd: string;
  /** The folder that relative paths are resolved against. */
  folder: string;
  env: NodeJS.ProcessEnv;
  secrets: Secrets;
  findings: Findings;
  root: Place;
  /** Whether the agents are about to run, rather than be listed. */
  requireModel: boolean;
  /** Reports a missing model, key or variable: an error when the agents are about to run, else a warning. */
  reportMissing(message: string): void;
}
