import type { Client } from '@temporalio/client';
import type { Payload, SerializationContext } from '@temporalio/common';
import { DelegateError, messageOf } from '../core/errors.js';
import { decodeFromPayloadsAtIndex } from '../temporal/sdk-internals.js';

/** The value of a workflow's payload. `activity` names whose result it is, for a codec that keys on that. */
export async function decode<Value>(
  client: Client,
  workflowId: string,
  payloads: Payload[] | null | undefined,
  activity?: { activityId: string; isLocal: boolean },
): Promise<Value | undefined> {
  const { namespace, loadedDataConverter } = client.options;
  const context: SerializationContext = activity
    ? { type: 'activity', namespace, workflowId, ...activity }
    : { type: 'workflow', namespace, workflowId };
  try {
    return await decodeFromPayloadsAtIndex<Value | undefined>(loadedDataConverter, 0, payloads, context);
  } catch (error) {
    const advice = 'Use the same dataConverter on every host and worker.';
    throw new DelegateError(
      'not_configured',
      `Stored data cannot be decoded (${messageOf(error)}). ${advice}`,
      {
        cause: error,
      },
    );
  }
}
