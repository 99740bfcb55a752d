import type { Client } from '@temporalio/client';
import { deliveryId, SEEN_SIGNAL } from '../core/stored/names.js';
import { rpc } from '../temporal/rpc.js';

/** A signal needs no live worker. If it cannot be sent, the ending is delivered as one that the model has not seen. */
export async function reportSeen(client: Client, delegationId: string, seen: boolean): Promise<void> {
  const delivery = client.workflow.getHandle(deliveryId(delegationId));
  await rpc(client, () => delivery.signal(SEEN_SIGNAL, seen)).catch(() => undefined);
}
