import { DelegateError } from '../core/errors.js';
import { isFinished } from '../core/fold/delegation.js';
import type { Delegation } from '../core/public-data.js';
import { STEER_SIGNAL } from '../core/stored/names.js';
import type { SteerMessage } from '../core/stored/request.js';
import { rpc, unlessMissing } from '../temporal/rpc.js';
import type { Caller } from './caller.js';
import { find } from './find.js';
import { readDelegation } from './read.js';
import { ifRoomForSteer } from './steer-allowance.js';
import { wait } from './wait.js';

/** Long enough for a worker to hear of a cancel by its next heartbeat, and to close the workflow. */
const CANCEL_WAIT_SECONDS = 3;

export async function cancel(caller: Caller, id: string): Promise<Delegation> {
  const { client } = caller;
  const located = await find(caller, id, 'act');
  if (isFinished(located.row)) return readDelegation(client, located);

  const { workflowId } = located.execution;
  await unlessMissing(rpc(client, () => client.workflow.getHandle(workflowId).cancel()));
  const [delegation] = await wait(caller, {
    ids: [workflowId],
    until: 'all',
    timeoutSeconds: CANCEL_WAIT_SECONDS,
    endsWait: () => false,
  });
  return delegation ?? readDelegation(client, located);
}

export async function steer(caller: Caller, id: string, message: SteerMessage): Promise<Delegation> {
  const { client } = caller;
  const located = await find(caller, id, 'act');
  const { workflowId } = located.execution;
  const signal = async (): Promise<true> => {
    await client.workflow.getHandle(workflowId).signal(STEER_SIGNAL, message);
    return true;
  };
  // The read waits in the same queue as the steer, so that many steers at once do not each read a large history
  // concurrently.
  const send = async () => (await unlessMissing(rpc(client, signal))) && readDelegation(client, located);
  const accepted = !isFinished(located.row) && (await ifRoomForSteer(client, workflowId, message, send));
  if (accepted) return accepted;
  throw new DelegateError(
    'already_finished',
    `Delegation ${workflowId} has finished. Get its result, or start a new one that continues it.`,
  );
}
