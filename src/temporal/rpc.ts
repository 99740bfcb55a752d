import {
  type Client,
  isGrpcServiceError,
  NamespaceNotFoundError,
  WorkflowNotFoundError,
} from '@temporalio/client';
import { DelegateError, messageOf } from '../core/errors.js';
import { GRPC } from './grpc-codes.js';
import { addressOf } from './sdk-internals.js';

/** Under the 10 s within which an outage must be reported. */
const DEADLINE_MS = 8000;

export interface RpcOptions {
  deadlineMs?: number;
  signal?: AbortSignal;
}

/** Makes one call to Temporal that never hangs, and throws nothing but a DelegateError. */
export async function rpc<Result>(
  client: Client,
  call: () => Promise<Result>,
  { deadlineMs = DEADLINE_MS, signal }: RpcOptions = {},
): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  let stop = (): void => undefined;
  // The SDK's own back-off between retries heeds neither the deadline nor the signal.
  const givenUp = new Promise<never>((_, reject) => {
    stop = () => reject(new Error('no answer in time'));
    timer = setTimeout(stop, deadlineMs + 250);
    signal?.addEventListener('abort', stop);
  });
  try {
    signal?.throwIfAborted();
    const abortable = signal ? () => client.withAbortSignal(signal, call) : call;
    return await Promise.race([client.withDeadline(Date.now() + deadlineMs, abortable), givenUp]);
  } catch (error) {
    throw translate(error, client);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', stop);
  }
}

/** `undefined` where the workflow does not exist, or is closed and the call needs it open. */
export async function unlessMissing<Result>(call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof DelegateError && error.code === 'not_found') return undefined;
    throw error;
  }
}

function translate(error: unknown, client: Client): DelegateError {
  if (error instanceof DelegateError) return error;
  const grpc = [error, error instanceof Error ? error.cause : undefined].find(isGrpcServiceError);
  const code: number | undefined = grpc?.code;
  const detail = grpc?.details ?? messageOf(error);
  const { namespace } = client.options;
  const fail = (kind: string, message: string): DelegateError =>
    new DelegateError(kind, message, { cause: error });

  if (error instanceof NamespaceNotFoundError || (code === GRPC.notFound && /^namespace/i.test(detail))) {
    return fail(
      'not_configured',
      `Temporal has no namespace "${namespace}". Create it, or set TEMPORAL_NAMESPACE.`,
    );
  }
  if (error instanceof WorkflowNotFoundError || code === GRPC.notFound) {
    return fail('not_found', 'The delegation is not there, or is past the namespace’s retention.');
  }
  if (code === GRPC.invalidArgument) {
    if (!/search attribute|column name/i.test(detail)) {
      return fail('invalid_argument', `Temporal refused: ${detail}`);
    }
    const advice = 'Start a worker once, which registers them, or run `delegate doctor`.';
    return fail(
      'not_configured',
      `The search attributes are not set up in namespace "${namespace}". ${advice}`,
    );
  }
  if (code === GRPC.permissionDenied || code === GRPC.unauthenticated) {
    const advice = 'Check TEMPORAL_API_KEY or the TLS certificate.';
    return fail('not_configured', `Temporal denies access to namespace "${namespace}". ${advice}`);
  }
  const address = addressOf(client);
  const where = address ? ` at ${address}` : '';
  const cause = /ECONNREFUSED/.test(detail)
    ? 'connection refused'
    : detail
        .replace(/Resolution note:\s*$/, '')
        .replace(/\s+/g, ' ')
        .trim();
  const advice = 'Check that it is running and that the address (TEMPORAL_ADDRESS) is right, then try again.';
  return fail('unavailable', `Cannot reach Temporal${where} (${cause}). ${advice}`);
}
