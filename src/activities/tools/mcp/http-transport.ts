import {
  type FetchLike,
  isJSONRPCRequest,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import { Agent, fetch } from 'undici';
import type { HttpAddress } from './entry.js';

/** The `data` of the error that stands in for an answer whose stream broke off. */
export const STREAM_ENDED = 'durable-delegate/stream-ended';

type Send = StreamableHTTPClientTransport['send'];

/** Streamable HTTP with no timeout of its own. A request fails at once if its stream ends with no answer. */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #dispatcher: Agent;

  constructor({ url, headers }: HttpAddress) {
    // By default, fetch gives up on a response after five silent minutes.
    const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
    const patientFetch = (input: string | URL, init?: object): unknown =>
      fetch(input, { ...init, dispatcher });
    super(new URL(url), { requestInit: { headers }, fetch: patientFetch as FetchLike });
    this.#dispatcher = dispatcher;
  }

  /** The SDK leaves a request open when its stream ends unanswered. It ignores an error for one that is answered. */
  override send(...[message, options]: Parameters<Send>): Promise<void> {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    const error = { code: -32000, message: 'The connection broke off', data: STREAM_ENDED };
    const onRequestStreamEnd = (): void => this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return super.send(message, { onRequestStreamEnd, ...options });
  }

  override async close(): Promise<void> {
    await super.close();
    await this.#dispatcher.destroy();
  }
}
