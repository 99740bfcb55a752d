import { ApplicationFailure } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { withHeartbeat } from '../activities/context.js';
import type { Deployment } from '../activities/deployment.js';
import { heapShares } from '../activities/heap.js';
import { messageOf } from '../core/errors.js';
import { failureMessage } from '../core/text/text.js';
import { log } from './runtime.js';

/** Every worker serves this, because a run that another worker marked for the archive may end here. */
export function archiveActivities(client: Client, deployment: Deployment): object {
  const inTurn = pLimit(heapShares().historyReads);
  return {
    writeArchive: (id: string): Promise<boolean> =>
      withHeartbeat(async () => {
        const { writeArchive } = await import('../client/archive/write-archive.js');
        return inTurn(() => writeArchive(client, deployment.storeRoot, id));
      }).catch((error: unknown) => {
        const message = failureMessage(deployment.redact(messageOf(error)));
        log('WARN', `Delegation ${id} is not in the archive yet, and will be tried again: ${message}`);
        throw ApplicationFailure.retryable(message, 'archive_error');
      }),
  };
}
