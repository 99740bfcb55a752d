import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { DelegateEvent } from '../../core/public-data.js';
import { toErrorBody } from './errors.js';

export const EVENT_STREAM = 'text/event-stream';

/** Proxies drop an idle connection, and only a write detects that a client has gone. */
const KEEP_ALIVE_MS = 15_000;

/** Writes server-sent events, no faster than the client reads them. A failure becomes the last event, `error`. */
export async function sendEvents(
  response: ServerResponse,
  events: AsyncIterable<DelegateEvent & { cursor?: string }>,
  signal: AbortSignal,
): Promise<void> {
  // nginx buffers a response unless it is told not to.
  response.writeHead(200, { 'content-type': EVENT_STREAM, 'x-accel-buffering': 'no' }).flushHeaders();
  const keepAlive = setInterval(() => response.write(':\n\n'), KEEP_ALIVE_MS);
  try {
    for await (const event of events) {
      if (!response.write(toFrame(event.type, event, event.cursor))) {
        await once(response, 'drain', { signal });
      }
    }
  } catch (error) {
    if (signal.aborted) return;
    response.write(toFrame('error', toErrorBody(error)));
    throw error;
  } finally {
    clearInterval(keepAlive);
    response.end();
  }
}

/** Serialized JSON has no line break, so text inside an event cannot inject another field. */
function toFrame(type: string, data: object, id?: string): string {
  return `${id === undefined ? '' : `id: ${id}\n`}event: ${type}\ndata: ${JSON.stringify(data)}\n\n`;
}
