import { fileURLToPath } from 'node:url';
import { Client } from '@temporalio/client';
import type { DataConverter } from '@temporalio/common';
import { type ClientConnectConfig, loadClientConnectConfig } from '@temporalio/envconfig';
import { DelegateError, messageOf } from '../core/errors.js';
import { DEFAULT_TASK_QUEUE } from '../core/stored/names.js';
import { openConnection } from '../temporal/open-connection.js';
import type { TemporalOptions } from './types.js';

export interface TemporalSettings {
  connection: ClientConnectConfig['connectionOptions'];
  namespace: string;
  taskQueue: string;
  dataConverter: DataConverter;
}

/** The path is the same from src/ and from dist/. */
const SEALING_CONVERTER = new URL('../../dist/workflows/sealing-failure-converter.js', import.meta.url);

/** Options first, then the `TEMPORAL_*` variables, then the profile. */
export function temporalSettings(options: TemporalOptions): TemporalSettings {
  const { connectionOptions, namespace } = fromEnvironment();
  return {
    connection: {
      ...connectionOptions,
      address: options.address ?? connectionOptions.address ?? '127.0.0.1:7233',
    },
    namespace: options.namespace ?? namespace ?? 'default',
    taskQueue: options.taskQueue ?? variable('DELEGATE_TASK_QUEUE') ?? DEFAULT_TASK_QUEUE,
    dataConverter: sealed(options.dataConverter ?? {}),
  };
}

/** Whether the environment or a profile names a server. */
export function temporalIsConfigured(): boolean {
  return Boolean(fromEnvironment().connectionOptions.address);
}

/** Connects at the first call, so that a host can start while Temporal is unreachable. */
export function openClient({
  connection,
  namespace,
  dataConverter,
}: Omit<TemporalSettings, 'taskQueue'>): Client {
  const { address, tls, apiKey, metadata } = connection;
  try {
    return new Client({
      connection: openConnection({ address, tls, apiKey, metadata }),
      namespace,
      dataConverter,
    });
  } catch (error) {
    throw new DelegateError('invalid_argument', `Temporal’s settings cannot be used: ${messageOf(error)}`);
  }
}

/** An environment variable, where an empty one counts as unset. */
export function variable(name: string): string | undefined {
  return process.env[name] === '' ? undefined : process.env[name];
}

function fromEnvironment(disableFile = false): ClientConnectConfig {
  // Compose files and CI settings pass an unset variable on as an empty one.
  const set = Object.entries(process.env).filter((entry): entry is [string, string] => Boolean(entry[1]));
  try {
    return loadClientConnectConfig({ disableFile, overrideEnvVars: Object.fromEntries(set) });
  } catch (error) {
    // The SDK throws on a configuration file with no profiles, which is what deleting the last profile leaves.
    if (error instanceof TypeError && !disableFile && !variable('TEMPORAL_PROFILE')) {
      return fromEnvironment(true);
    }
    const message = `The TEMPORAL_* variables or the profile cannot be used: ${messageOf(error)}`;
    throw new DelegateError('not_configured', message, { cause: error });
  }
}

/** A payload codec does not see a failure's message, unless a failure converter moves the message into a payload. */
function sealed(converter: DataConverter): DataConverter {
  if (converter.externalStorage) {
    throw new DelegateError(
      'invalid_argument',
      'externalStorage is not supported. No payload here needs it.',
    );
  }
  if (!converter.payloadCodecs?.length) return converter;
  return {
    ...converter,
    failureConverterPath: converter.failureConverterPath ?? fileURLToPath(SEALING_CONVERTER),
  };
}
