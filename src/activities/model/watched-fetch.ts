/** The `fetch` of an SDK that reads the stream itself. It reports every byte, and joins the stream's small deltas. */
import { setImmediate } from 'node:timers/promises';
import { createParser } from 'eventsource-parser';
import { DeltaJoiner } from './delta-joiner.js';
import { modelFetch } from './model-fetch.js';

/** How long a delta waits to be joined with later ones. This delays only the preview, which is sent once a second. */
const HOLD_MS = 100;
/** The SDKs' own limit. */
const MAX_EVENT_LENGTH = 64 * 1024 * 1024;

export interface ResponseWatch {
  /** Called whenever anything arrives, including headers and comments, which an SDK does not report. */
  onBytes: () => void;
  /** Set while text is held back. It resolves when the SDK has passed that text on. */
  catchUp?: (() => Promise<void>) | undefined;
}

const watches = new WeakMap<AbortSignal, ResponseWatch>();

/** Watches the response to the request with this signal, which SDKs pass on as it is. */
export function watchResponse(signal: AbortSignal, onBytes: () => void): ResponseWatch {
  const watch = { onBytes };
  watches.set(signal, watch);
  return watch;
}

export const watchedFetch: typeof fetch = async (input, init) => {
  const response = await modelFetch(input, init);
  const watch = init?.signal && watches.get(init.signal);
  if (!watch || !response.body) return response;
  watch.onBytes();
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const hasEvents = response.ok && response.headers.get('content-type')?.startsWith('text/event-stream');
  const source = hasEvents ? new JoinedEvents(reader, watch) : unchanged(reader, watch);
  return new Response(new ReadableStream<Uint8Array>(source, { highWaterMark: 0 }), response);
};

type Reader = ReadableStreamDefaultReader<Uint8Array>;
type Controller = ReadableStreamDefaultController<Uint8Array>;

function unchanged(reader: Reader, watch: ResponseWatch) {
  return {
    async pull(controller: Controller) {
      const { done, value } = await reader.read();
      watch.onBytes();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason: unknown) => reader.cancel(reason),
  };
}

/** The source of a stream that has the same events as the response, with neighbouring deltas joined. */
class JoinedEvents {
  readonly #decoder = new TextDecoder();
  readonly #joiner = new DeltaJoiner((data) => {
    this.#ready += `data: ${data.replaceAll('\n', '\ndata: ')}\n\n`;
  });
  readonly #parser = createParser({
    maxBufferSize: MAX_EVENT_LENGTH,
    onEvent: ({ data }) => this.#joiner.add(data),
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') throw error;
    },
  });
  /** Unset once the stream has been cancelled. */
  #controller: Controller | undefined;
  #ready = '';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly reader: Reader,
    private readonly watch: ResponseWatch,
  ) {}

  start(controller: Controller): void {
    this.#controller = controller;
  }

  async pull(): Promise<void> {
    try {
      do {
        const { done, value } = await this.reader.read();
        this.watch.onBytes();
        if (done) {
          this.#release();
          return this.#controller?.close();
        }
        this.#parser.feed(this.#decoder.decode(value, { stream: true }));
        if (this.#joiner.isHolding && !this.#timer) {
          this.#timer = setTimeout(() => this.#release(), HOLD_MS);
          this.watch.catchUp = () => this.#catchUp();
        }
      } while (!this.#send());
    } catch (error) {
      // A stream that fails throws away what it has queued, so the text so far must get through first.
      await this.#catchUp();
      throw error;
    }
  }

  cancel(reason: unknown): Promise<void> {
    this.#controller = undefined;
    return this.reader.cancel(reason);
  }

  /** An SDK's streams are joined by promises alone, so they have all run by the event loop's next turn. */
  async #catchUp(): Promise<void> {
    this.#release();
    await setImmediate();
  }

  #release(): void {
    clearTimeout(this.#timer);
    this.#timer = this.watch.catchUp = undefined;
    this.#joiner.release();
    this.#send();
  }

  #send(): boolean {
    if (this.#ready === '') return false;
    this.#controller?.enqueue(Buffer.from(this.#ready));
    this.#ready = '';
    return true;
  }
}
