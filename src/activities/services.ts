import type { Client } from '@temporalio/client';
import type { QuotaSource } from '../core/stored/quota.js';
import type { Deployment } from './deployment.js';
import type { LedgerClient } from './quota/ledger-client.js';
import type { Rollout } from './rollout.js';

/** What one worker's activities share. */
export interface Services {
  deployment: Deployment;
  client: Client;
  rollout: Rollout;
  quotas: QuotaSource | undefined;
  ledgers: LedgerClient;
}
