/** A value as one Temporal payload in its wire format, for what is kept outside Temporal under the same codec. */
import type { Client } from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import proto from '@temporalio/proto';
import { DelegateError } from '../core/errors.js';
import { encodeToPayload } from '../temporal/sdk-internals.js';
import { decode } from './payloads.js';

const { Payload: WirePayload } = proto.temporal.api.common.v1;

export async function toBytes(client: Client, workflowId: string, value: unknown): Promise<Uint8Array> {
  const { namespace, loadedDataConverter } = client.options;
  const payload = await encodeToPayload(loadedDataConverter, value, {
    type: 'workflow',
    namespace,
    workflowId,
  });
  return WirePayload.encode(payload).finish();
}

export async function fromBytes<Value>(
  client: Client,
  workflowId: string,
  bytes: Uint8Array,
): Promise<Value> {
  const payload = parse(bytes);
  const value = payload && (await decode<Value>(client, workflowId, [payload]));
  if (value) return value;
  throw new DelegateError(
    'not_configured',
    `What the store holds of delegation ${workflowId} is damaged. Restore it from a backup.`,
  );
}

function parse(bytes: Uint8Array): Payload | undefined {
  try {
    return bytes.length > 0 ? WirePayload.decode(bytes) : undefined;
  } catch {
    return undefined;
  }
}
