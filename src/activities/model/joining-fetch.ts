import { createParser } from 'eventsource-parser';
import { DeltaJoiner } from './delta-joiner.js';
import { modelFetch } from './model-fetch.js';

/** The SDKs' own limit. */
const MAX_EVENT_LENGTH = 64 * 1024 * 1024;

/** The `fetch` of an SDK that reads the stream itself. Neighbouring deltas that arrive together become one event. */
export const joiningFetch: typeof fetch = async (input, init) => {
  const response = await modelFetch(input, init);
  const hasEvents = response.ok && response.headers.get('content-type')?.startsWith('text/event-stream');
  return hasEvents && response.body
    ? new Response(response.body.pipeThrough(joinDeltas()), response)
    : response;
};

function joinDeltas(): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  let joined = '';
  const joiner = new DeltaJoiner((data) => (joined += `data: ${data.replaceAll('\n', '\ndata: ')}\n\n`));
  const parser = createParser({
    maxBufferSize: MAX_EVENT_LENGTH,
    onEvent: ({ data }) => joiner.add(data),
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') throw error;
    },
  });
  return new TransformStream({
    transform(bytes, controller) {
      parser.feed(decoder.decode(bytes, { stream: true }));
      joiner.release();
      if (joined !== '') controller.enqueue(Buffer.from(joined));
      joined = '';
    },
  });
}
