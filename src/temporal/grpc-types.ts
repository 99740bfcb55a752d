/** The types of grpc-js, reached through Temporal's SDK so that they are those of the copy that it loads. */
import type { Connection, ConnectionOptions } from '@temporalio/client';

export type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
export type Call = ReturnType<Parameters<Interceptor>[1]>;
export type Metadata = Parameters<Call['start']>[0];
export type StatusCode = Parameters<Call['cancelWithStatus']>[0];
export type Credentials = NonNullable<ConnectionOptions['credentials']>;
export type ChannelOptions = NonNullable<ConnectionOptions['channelArgs']>;
export type GrpcClient = Connection['client'];
export type Channel = ReturnType<GrpcClient['getChannel']>;
