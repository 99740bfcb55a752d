import { APICallError, TypeValidationError } from '@ai-sdk/provider';
import { isObject, parseJson } from '../../core/text/json.js';
import { head, preview } from '../../core/text/text.js';
import { retryAfterMs } from './retry-after.js';
import { scrub } from './scrub.js';

export interface Fault {
  /**
   * `passing` is tried again until the deadline, and `bad_generation` three times. `lasting` fails the run
   * at once. `overflow` means that the request is larger than the model's context window.
   */
  treatment: 'passing' | 'bad_generation' | 'lasting' | 'overflow';
  /** Short, and free of keys: it is stored in history. */
  message: string;
  retryAfterMs?: number;
  /** The HTTP status and the provider's own words, where it gave them. They are never stored. */
  refusal?: { status: number | undefined; text: string };
  /** Set when the provider sent nothing for longer than the silence limit. */
  silent?: true;
  /** With `overflow`: the size of the window and of the request in tokens, where the provider said. */
  windowTokens?: number;
  requestTokens?: number;
}

/** What the providers' many error shapes have in common. */
interface Report {
  status: number | undefined;
  /** The error's type and code, as words. */
  kind: string;
  text: string;
  details: unknown;
}

/** An error inside a stream often has a type and no status. The first match counts. */
const STATUS_OF_KIND: [RegExp, number][] = [
  [/rate.?limit|quota|resource.?exhausted/i, 429],
  [/overloaded/i, 529],
  [/authenticat|api.?key/i, 401],
  [/billing/i, 402],
  [/permission/i, 403],
  [/not.?found/i, 404],
  [/too.?large/i, 413],
  [/invalid.?(request|argument|prompt)|bad.?request|content.?(filter|policy)/i, 400],
];

const CONTEXT_OVERFLOW = new RegExp(
  [
    'context.(length|window|size).exceeded', // OpenAI's code
    'maximum (context|prompt) length', // OpenAI, vLLM, OpenRouter, xAI
    '(exceed|greater than|longer than).{0,40}context.(length|window|size|limit)', // llama.cpp, LM Studio, Ollama
    '(prompt|input) (is )?too long', // Anthropic, Bedrock
    'request_too_large', // Anthropic
    'input token count.{0,40}exceeds', // Google
    'maximum model length', // vLLM
    'reduce the length of the messages', // Groq
  ].join('|'),
  'i',
);

/** Google refuses a key with a 400. */
const BAD_KEY =
  /(invalid|incorrect|expired|missing).{0,12}api.?key|api.?key.{0,12}(invalid|not valid|expired)/i;
/** `fetch` quotes the whole value. */
const BAD_HEADER = /invalid header value|to a ByteString/;
const NETWORK_FAILURE =
  /\b(ECONN\w+|ETIMEDOUT|EPIPE|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|UND_ERR_\w+|(Timeout|Abort)Error)\b/;

const NOT_FOUND_ADVICE = ' (Check the model’s name, and the base URL, which usually ends in /v1.)';

export function transientFault(message: string): Fault {
  return { treatment: 'passing', message };
}

/**
 * What an error means for the delegation. One with no status is worth a retry when it came from the
 * network or out of a stream; thrown before that, it is a mistake in the call, and would recur.
 */
export function toFault(error: unknown, phase: 'request' | 'stream'): Fault {
  const { status, kind, text, details } = reportOf(error);
  const call = APICallError.isInstance(error) ? error : undefined;
  const withStatus = status === undefined ? '' : ` (status ${status})`;
  const detail = text.trim() === '' ? '.' : `: ${preview(scrub(text), 300)}`;

  if (status === 401 || status === 403 || (status === 400 && BAD_KEY.test(text))) {
    // Providers echo the key in these bodies.
    const message = `The provider refused the credentials${withStatus}. Check the API key, and that it may use this model.`;
    return { treatment: 'lasting', message };
  }
  if (status === undefined && BAD_HEADER.test(text)) {
    const message =
      'The API key or another header holds a character that HTTP does not allow, such as a line break.';
    return { treatment: 'lasting', message };
  }
  if (status !== 429 && CONTEXT_OVERFLOW.test(`${kind} ${text}`)) {
    const message = `The transcript does not fit the model's context window${withStatus}${detail}`;
    return { treatment: 'overflow', message };
  }
  if (status !== undefined) {
    const retryable = status === 408 || status === 409 || status === 429 || status >= 500;
    const wait = retryable ? retryAfterMs(call?.responseHeaders, details, Date.now()) : undefined;
    const message = `The provider ${retryable ? 'failed' : 'refused the request'}${withStatus}${detail}${status === 404 ? NOT_FOUND_ADVICE : ''}`;
    return {
      treatment: retryable ? 'passing' : 'lasting',
      message,
      refusal: { status, text },
      ...(wait !== undefined && { retryAfterMs: wait }),
    };
  }
  if (call?.statusCode !== undefined) return transientFault('The connection broke before the reply ended.');
  if (call ? call.isRetryable : NETWORK_FAILURE.test(kind) || text === 'fetch failed') {
    return transientFault(`The provider could not be reached${detail}`);
  }
  if (phase === 'stream' && !call) return transientFault(`The provider's stream failed${detail}`);
  return { treatment: 'lasting', message: `The model call failed${detail}` };
}

function reportOf(error: unknown): Report {
  if (TypeValidationError.isInstance(error) && isObject(error.value) && error.value.error) {
    return readBody(error.value);
  }
  if (!APICallError.isInstance(error)) return readBody(error);
  const raw = error.responseBody ?? '';
  // A proxy's HTML page says no more than its status line.
  const body = readBody(parseJson(raw) ?? (raw.trimStart().startsWith('<') ? '' : raw));
  // Anthropic's SDK labels any error that opens a stream a 500, whatever its type.
  const streamed =
    error.responseHeaders?.['content-type']?.includes('event-stream') && error.statusCode === 500;
  const status = error.statusCode === undefined ? undefined : failureStatus(error.statusCode);
  return {
    ...body,
    status: streamed ? (body.status ?? status) : status,
    text: body.text || head(error.message, 2000),
  };
}

function readBody(body: unknown): Report {
  const first: unknown = Array.isArray(body) ? body[0] : body;
  const outer = isObject(first) && first.type === 'response.failed' ? first.response : first;
  const inner = isObject(outer) ? (outer.error ?? outer) : outer;
  const fields = { ...(isObject(outer) && outer), ...(isObject(inner) && inner) };
  const { message, name } = isObject(inner) ? inner : { message: inner, name: undefined };
  const kind = [fields.type, fields.code, fields.status, name].filter(isString).join(' ');
  const stated = [fields.statusCode, fields.status, fields.code].map(failureStatus).find(Boolean);
  return {
    status: stated ?? STATUS_OF_KIND.find(([pattern]) => !(body instanceof Error) && pattern.test(kind))?.[1],
    kind: head(kind, 200),
    text: head([message, fields.message, fields.detail].find(isString) ?? '', 2000),
    details: fields.details,
  };
}

function failureStatus(value: unknown): number | undefined {
  const status = isString(value) || typeof value === 'number' ? Number(value) : NaN;
  return Number.isInteger(status) && status >= 300 && status <= 599 ? status : undefined;
}

function isString(value: unknown): value is string {
  return typeof value === 'string';
}
