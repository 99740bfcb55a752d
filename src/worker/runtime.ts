import { DefaultLogger, IllegalStateError, Runtime } from '@temporalio/worker';

/** Sets up Temporal's process-wide runtime, unless the program has installed its own. */
export function installRuntime(): void {
  try {
    Runtime.install({ logger: new DefaultLogger('WARN') });
  } catch (error) {
    if (!(error instanceof IllegalStateError)) throw error;
  }
}
