/**
 * Everything that this package uses of Temporal's SDK beyond its public API. The SDK's version is pinned,
 * and this module's test fails if an upgrade changes any of these.
 */
import type { Client, ConnectionOptions } from '@temporalio/client';
import type { Runtime, RuntimeOptions } from '@temporalio/worker';

/** Decodes one payload through a client's codecs and converter. */
export { decodeFromPayloadsAtIndex } from '@temporalio/common/lib/internal-non-workflow/index.js';

/** The name of the history marker that holds a local activity's result. */
export const LOCAL_ACTIVITY_MARKER = 'core_local_activity';

/** The address that a client connects to, if its kind of connection tells. */
export function addressOf({ connection }: Client): string | undefined {
  return (connection as { options?: { address?: string } }).options?.address;
}

export function usesTls(credentials: ConnectionOptions['credentials']): boolean {
  return credentials?._isSecure() ?? false;
}

/**
 * Whether a runtime is running, and the options of the one that was installed last. The class is passed in,
 * so that a host does not load the worker package.
 */
export function runtimeState(runtime: typeof Runtime): { running: boolean; options: RuntimeOptions } {
  return { running: runtime._instance !== undefined, options: runtime.defaultOptions };
}
