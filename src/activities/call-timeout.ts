/** The `timeoutSeconds` of a tool, which bounds one call and leaves the run going. */
import { untilAborted } from './context.js';
import type { ExternalTool } from './deployment.js';

export class CallTimeout extends Error {}

/** Runs one call. When the tool's time is up, its signal fires and this throws, whether or not the tool stops. */
export async function withinTimeout<Result>(
  { spec, timeoutSeconds }: ExternalTool,
  signal: AbortSignal,
  call: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  if (timeoutSeconds === undefined) return untilAborted(signal, () => call(signal));
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutSeconds * 1000);
  const either = AbortSignal.any([signal, timeout.signal]);
  try {
    return await untilAborted(either, () => call(either));
  } catch (error) {
    if (!timeout.signal.aborted) throw error;
    throw new CallTimeout(
      [
        `${spec.name} did not answer within its limit of ${timeoutSeconds} s, and was told to stop.`,
        spec.kind === 'workspace' && 'The workspace is as it was before the call.',
        spec.idempotent
          ? 'It is safe to call again.'
          : 'Its outcome is unknown: it may or may not have taken effect. Check before you repeat it.',
      ]
        .filter(Boolean)
        .join(' '),
    );
  } finally {
    clearTimeout(timer);
  }
}
