import {
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
type Call = ReturnType<Interceptor>;

// eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- The SDK does not export gRPC's codes.
const CANCELLED = 1 as Parameters<Call['cancelWithStatus']>[0];

/**
 * The SDK retries from a timer, where a channel that has been closed meanwhile throws, and that would
 * crash the host. Placed below the retry, this ends such a call instead.
 */
const endIfClosed: Interceptor = (options, nextCall) => {
  try {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- Nor its call class.
    return nextCall(options) as Call;
  } catch {
    const ignore = (): void => undefined;
    const start: Call['start'] = (metadata, listener) =>
      listener?.onReceiveStatus?.({ code: CANCELLED, details: 'the connection is closed', metadata });
    const sends = { sendMessage: ignore, sendMessageWithContext: ignore, halfClose: ignore };
    return { start, ...sends, startRead: ignore, cancelWithStatus: ignore } as unknown as Call;
  }
};

/** Retries for about five seconds, which leaves time to report an outage within ten. */
export const RETRY_INTERCEPTORS: Interceptor[] = [
  makeGrpcRetryInterceptor(defaultGrpcRetryOptions({ maxAttempts: 7 })),
  endIfClosed,
];
