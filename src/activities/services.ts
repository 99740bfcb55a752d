import type { Client } from '@temporalio/client';
import type { Deployment } from './deployment.js';
import type { Rollout } from './rollout.js';

/** What one worker's activities share. */
export interface Services {
  deployment: Deployment;
  client: Client;
  rollout: Rollout;
}
