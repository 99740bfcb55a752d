import type {
  LanguageModelV3,
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
} from '@ai-sdk/provider';
import { LONGEST_TIMER_MS } from '../../core/limits/limits.js';
import type { Usage } from '../../core/public-data.js';
import { callsOf, type ReplyPart } from '../../core/stored/message.js';
import { preview } from '../../core/text/text.js';
import { tokensOf } from '../../core/usage.js';
import { type ModelRequest, toCallOptions } from './call-options.js';
import { readError } from './error-report.js';
import { type Fault, faultOf, finishFault, silenceFault, toFault } from './fault.js';
import { watchResponse } from './model-fetch.js';
import { NO_REASON_GIVEN, RawChunks } from './raw-chunks.js';
import { ReplyDraft, TOO_LARGE } from './reply-draft.js';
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

const OTHER_WORDS_FOR_STOP = /^(eos|eos_token|end_turn|stop|stop_sequence)$/i;
/**
 * How long to keep reading a response after its finish or its error. Reading to the end lets the connection be
 * reused, and the usage may still follow an error.
 */
const DRAIN_MS = 1000;

export interface StreamOptions {
  signal: AbortSignal;
  silenceSeconds: number;
  /** Called before the request is sent, with a function that returns the text so far. */
  onDraft?: ((read: () => ReplyPart[]) => void) | undefined;
}

/**
 * Makes one attempt at a model call. It never retries and never throws. It returns on an abort, or after
 * `silenceSeconds` with no data, even if the model ignores its signal. An unfinished request is closed.
 */
export async function streamReply(
  model: LanguageModelV3,
  request: ModelRequest,
  { signal, silenceSeconds, onDraft }: StreamOptions,
): Promise<Attempt> {
  if (signal.aborted) return { kind: 'aborted', parts: [], usage: toUsage(), repairs: [] };
  const received: Received = { draft: new ReplyDraft(request), chunks: new RawChunks() };
  onDraft?.(() => [{ type: 'text', text: received.draft.text }]);
  const connection = new AbortController();
  let end!: () => void;
  const ended = new Promise<void>((resolve) => (end = resolve));

  let silent: Fault | undefined;
  const onSilence = () => {
    silent = silenceFault(silenceSeconds);
    end();
  };
  let silence: NodeJS.Timeout | undefined = setTimeout(
    onSilence,
    Math.min(silenceSeconds * 1000, LONGEST_TIMER_MS),
  );
  // A provider object has its own `fetch`, so its parts are the only signs of life.
  const onSignOfLife = () => silence?.refresh();
  const watch = watchResponse(connection.signal, onSignOfLife);
  signal.addEventListener('abort', end);
  void receive(model, request, received, connection, onSignOfLife).then(end);

  await ended;
  clearTimeout(silence);
  silence = undefined;
  signal.removeEventListener('abort', end);
  if (watch.catchUp) await watch.catchUp();
  if (!received.finish) received.fault ??= silent;
  const attempt = toAttempt(received);
  if (!received.finish || received.finish.finishReason.raw === TOO_LARGE) connection.abort();
  return attempt;
}

/**
 * What has been received so far. If it ends with no fault, no finish and no oversized reply, the call was aborted.
 */
interface Received {
  draft: ReplyDraft;
  chunks: RawChunks;
  /** The first fault. What follows it is read only for its usage. */
  fault?: Fault;
  finish?: Extract<LanguageModelV3StreamPart, { type: 'finish' }>;
}

/** Reads the model's stream until something ends it. Never rejects. */
async function receive(
  model: LanguageModelV3,
  request: ModelRequest,
  received: Received,
  connection: AbortController,
  onPart: () => void,
): Promise<void> {
  const { signal } = connection;
  const { draft, chunks } = received;
  let phase: 'request' | 'stream' = 'request';
  let grace: NodeJS.Timeout | undefined;
  try {
    const options = {
      ...toCallOptions(model.provider, request),
      abortSignal: signal,
      includeRawChunks: true,
    };
    const { stream, response } = await model.doStream(options);
    phase = 'stream';
    const reader = stream.getReader();
    const release = () => void reader.cancel().catch(() => undefined);
    if (signal.aborted) release();
    else signal.addEventListener('abort', release);

    while (!received.finish) {
      onPart();
      const { done, value: event } = await reader.read();
      if (done || signal.aborted) break;
      if (event.type === 'raw') chunks.add(event.rawValue);
      if (event.type === 'finish') {
        received.finish = event;
        void drain(reader, connection);
      } else if (event.type === 'error') {
        noteError(received, event.error, phase);
        grace ??= setTimeout(release, DRAIN_MS);
      } else if (!received.fault) {
        draft.add(event);
        if (draft.overflowing) return;
      }
    }
    received.fault = faultAtEnd(received, response?.headers);
  } catch (error) {
    noteError(received, error, phase);
  } finally {
    clearTimeout(grace);
  }
}

function noteError(received: Received, error: unknown, phase: 'request' | 'stream'): void {
  if (received.fault) return;
  const report = readError(error, received.chunks.last);
  received.fault = toFault(error, phase, report);
  // An error that comes before any output may have the usage in its body.
  received.chunks.add(report.body);
  const { failed_generation: delta } = report.fields;
  if (typeof delta === 'string') received.draft.add({ type: 'text-delta', id: 'failed_generation', delta });
}

function faultAtEnd(
  { draft, chunks, fault, finish }: Received,
  headers: Record<string, string> | undefined,
): Fault | undefined {
  const stated = fault?.refusal
    ? fault
    : (finishFault(chunks.nativeReason) ?? finishFault(finish?.finishReason.raw));
  if (stated) return stated;
  if (!fault && finish && (isFromProvider(finish.finishReason) || chunks.isWhole)) return undefined;
  // A server that ignores `stream: true` has done the whole call's work, and would do so on every retry.
  const isJson = headers?.['content-type']?.startsWith('application/json') && draft.text === '';
  return isJson ? faultOf('notAStream') : (fault ?? faultOf('unfinished'));
}

async function drain(reader: ReadableStreamDefaultReader, connection: AbortController): Promise<void> {
  const timer = setTimeout(() => connection.abort(), DRAIN_MS).unref();
  try {
    // A stream that never waits for the network would keep the timer from firing, so the reads are counted.
    let done = false;
    for (let reads = 0; reads < 4 && !done; reads++) ({ done } = await reader.read());
    if (done) clearTimeout(timer);
  } catch {
    // The reply is whole, so a connection that breaks now does not matter.
  }
}

function toAttempt({ draft, chunks, fault, finish }: Received): Attempt {
  const closing = toUsage(finish?.usage);
  const usage = tokensOf(closing) > 0 ? closing : chunks.usage;
  const broken = () => ({ parts: draft.partial(), usage, repairs: [] });
  if (fault) return { kind: 'fault', ...fault, ...broken() };
  if (!finish && !draft.overflowing) return { kind: 'aborted', ...broken() };

  const parts = finish && draft.whole(finish.finishReason.unified === 'length');
  if (!parts) return { kind: 'reply', ...broken(), finish: 'length', raw_finish: TOO_LARGE };

  let reason = finish.finishReason;
  if (!isFromProvider(reason)) {
    draft.repairs.add(NO_REASON_GIVEN);
    reason = { unified: 'stop', raw: undefined };
  }
  const { repairs } = finish.providerMetadata?.chat_completions ?? {};
  const fromReader = Array.isArray(repairs) ? repairs.filter((repair) => typeof repair === 'string') : [];
  return {
    kind: 'reply',
    parts,
    usage,
    repairs: [...new Set([...fromReader, ...draft.repairs])],
    finish: finishOf(reason, parts),
    raw_finish: preview(reason.raw ?? reason.unified, 64),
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
