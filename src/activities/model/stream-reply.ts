import type {
  LanguageModelV3,
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
} from '@ai-sdk/provider';
import { LONGEST_TIMER_MS } from '../../core/limits/limits.js';
import type { Usage } from '../../core/public-data.js';
import { callsOf, type ReplyPart } from '../../core/stored/message.js';
import { preview } from '../../core/text/text.js';
import { type ModelRequest, toCallOptions } from './call-options.js';
import { type Fault, toFault, transientFault } from './fault.js';
import { ReplyDraft } from './reply-draft.js';
import { toUsage } from './usage.js';

export type { ModelRequest };

type Finish = 'stop' | 'tool_calls' | 'length' | 'context_overflow' | 'filtered' | 'other';

export type Attempt = {
  /** Unless it is a reply, these hold the text so far and never a tool call. */
  parts: ReplyPart[];
  /** What the provider reported, however the attempt ended. */
  usage: Usage;
  /** In plain words, each quirk of the server that had to be worked around. */
  repairs: string[];
} & (
  { kind: 'reply'; finish: Finish; raw_finish: string } | { kind: 'aborted' } | ({ kind: 'fault' } & Fault)
);

type FinishEvent = Extract<LanguageModelV3StreamPart, { type: 'finish' }>;
type Ending = FinishEvent | { type: 'aborted' } | { type: 'too-large' } | { type: 'fault'; fault: Fault };

const NO_FINISH = transientFault("The provider's stream ended without a finish reason.");
const OTHER_WORDS_FOR_STOP = /^(eos|eos_token|end_turn|stop|stop_sequence)$/i;
/** After the finish, the rest of the response is awaited this long, so that its connection can be used again. */
const DRAIN_MS = 1000;

/**
 * One attempt at one model call. It never retries and never throws, and it returns at an abort or after
 * `silenceSeconds` without an event even if the model ignores its signal. An unfinished request is closed.
 */
export async function streamReply(
  model: LanguageModelV3,
  request: ModelRequest,
  { signal, silenceSeconds }: { signal: AbortSignal; silenceSeconds: number },
): Promise<Attempt> {
  if (signal.aborted) return { kind: 'aborted', parts: [], usage: toUsage(), repairs: [] };
  const draft = new ReplyDraft(request);
  const connection = new AbortController();
  let end!: (ending: Ending) => void;
  const ended = new Promise<Ending>((resolve) => (end = resolve));

  const onAbort = () => end({ type: 'aborted' });
  const onSilence = () =>
    end({ type: 'fault', fault: transientFault(`The provider sent nothing for ${silenceSeconds} s.`) });
  const silence = setTimeout(onSilence, Math.min(silenceSeconds * 1000, LONGEST_TIMER_MS));
  signal.addEventListener('abort', onAbort);
  void receive(model, request, draft, connection, () => silence.refresh()).then(end);

  const ending = await ended;
  clearTimeout(silence);
  signal.removeEventListener('abort', onAbort);
  if (ending.type !== 'finish') connection.abort();
  return toAttempt(ending, draft);
}

/** Reads the model's stream into the draft, until something ends it. Never rejects. */
async function receive(
  model: LanguageModelV3,
  request: ModelRequest,
  draft: ReplyDraft,
  connection: AbortController,
  onEvent: () => void,
): Promise<Ending> {
  const { signal } = connection;
  let phase: 'request' | 'stream' = 'request';
  try {
    // Raw chunks show the keep-alive events of a model that is thinking.
    const options = {
      ...toCallOptions(model.provider, request),
      abortSignal: signal,
      includeRawChunks: true,
    };
    const { stream, response } = await model.doStream(options);
    const brokenBy = (fault: Fault): Ending => ({
      type: 'fault',
      fault: notAStream(response?.headers, draft) ?? fault,
    });
    phase = 'stream';
    const reader = stream.getReader();
    const release = () => void reader.cancel().catch(() => undefined);
    if (signal.aborted) release();
    else signal.addEventListener('abort', release);

    for (;;) {
      const { done, value: event } = await reader.read();
      if (done || signal.aborted) return brokenBy(NO_FINISH);
      onEvent();
      if (event.type === 'error') return brokenBy(toFault(event.error, phase));
      if (event.type === 'finish') {
        if (!isFromProvider(event.finishReason)) return brokenBy(NO_FINISH);
        drain(reader, connection);
        return event;
      }
      draft.add(event);
      if (draft.overflowing) return { type: 'too-large' };
    }
  } catch (error) {
    return { type: 'fault', fault: toFault(error, phase) };
  }
}

/** A server that ignores `stream: true` has done the whole call's work, and would do so on every retry. */
function notAStream(headers: Record<string, string> | undefined, draft: ReplyDraft): Fault | undefined {
  if (!headers?.['content-type']?.startsWith('application/json') || draft.partial().length > 0) {
    return undefined;
  }
  const message =
    'The provider answered with JSON, not an event stream. Use a server that supports streaming.';
  return { treatment: 'lasting', message };
}

function drain(reader: ReadableStreamDefaultReader, connection: AbortController): void {
  const timer = setTimeout(() => connection.abort(), DRAIN_MS).unref();
  reader.read().then(
    ({ done }) => {
      if (done) clearTimeout(timer);
    },
    () => undefined,
  );
}

function toAttempt(ending: Ending, draft: ReplyDraft): Attempt {
  const broken = () => ({ parts: draft.partial(), usage: toUsage(), repairs: [] });
  if (ending.type === 'aborted') return { kind: 'aborted', ...broken() };
  if (ending.type === 'fault') return { kind: 'fault', ...ending.fault, ...broken() };

  const finish = ending.type === 'finish' ? ending : undefined;
  const usage = toUsage(finish?.usage);
  const parts = finish && draft.whole();
  if (!parts) {
    return { kind: 'reply', ...broken(), usage, finish: 'length', raw_finish: 'reply_too_large' };
  }
  const { raw, unified } = finish.finishReason;
  const raw_finish = preview(raw ?? unified, 64);
  return {
    kind: 'reply',
    parts,
    usage,
    repairs: [],
    finish: finishOf(finish.finishReason, parts),
    raw_finish,
  };
}

/** At the end of a stream that was cut short, SDKs make up a finish with no reason from the provider. */
function isFromProvider({ unified, raw }: LanguageModelV3FinishReason): boolean {
  return (unified !== 'other' && unified !== 'error') || (Boolean(raw) && raw !== 'error');
}

function finishOf({ unified, raw }: LanguageModelV3FinishReason, parts: ReplyPart[]): Finish {
  if (raw === 'model_context_window_exceeded' || raw === 'model_length') return 'context_overflow';
  if (unified === 'length') return 'length';
  if (unified === 'content-filter') return 'filtered';
  const stopped = unified === 'stop' || unified === 'tool-calls' || OTHER_WORDS_FOR_STOP.test(raw ?? '');
  if (!stopped) return 'other';
  // Servers say `stop` after tool calls, and `tool_calls` after none.
  return callsOf(parts).length > 0 ? 'tool_calls' : 'stop';
}
