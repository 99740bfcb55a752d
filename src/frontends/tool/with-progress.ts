import type { ChatAccess } from '../../client/chat-access.js';
import type { ToolCallOptions } from './types.js';

/** Reports a delegation's progress for as long as `wait` takes. The wait never depends on the reports. */
export async function withProgress<Result>(
  chat: ChatAccess,
  id: string,
  onProgress: ToolCallOptions['onProgress'],
  wait: () => Promise<Result>,
): Promise<Result> {
  if (!onProgress) return wait();
  const waited = new AbortController();
  const report = async (): Promise<void> => {
    for await (const progress of chat.progress(id, waited.signal)) {
      if (!waited.signal.aborted) await onProgress(progress);
    }
  };
  // The wait reports any Temporal error itself, and an error in the listener must not fail the call.
  report().catch(() => undefined);
  try {
    return await wait();
  } finally {
    waited.abort();
  }
}
