import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@modelcontextprotocol/client';

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000;

/**
 * Keeps a listen stream open until `signal` aborts. From protocol revision 2026-07-28 on, a server announces
 * changes to its tools only there, and the SDK does not reopen a stream that has dropped. `onOpen` is called
 * each time, because changes made while no stream was open are never announced.
 */
export async function keepListening(client: Client, onOpen: () => void, signal: AbortSignal): Promise<void> {
  if (client.getProtocolEra() !== 'modern' || !client.getServerCapabilities()?.tools?.listChanged) return;
  for (let delay = FIRST_RETRY_MS; !signal.aborted; delay = Math.min(delay * 2, LAST_RETRY_MS)) {
    const stream = await client.listen({ toolsListChanged: true }, { signal }).catch(() => undefined);
    if (stream) {
      const openedAt = Date.now();
      onOpen();
      await stream.closed;
      if (Date.now() - openedAt > LAST_RETRY_MS) delay = FIRST_RETRY_MS;
    }
    await sleep(delay, undefined, { signal, ref: false }).catch(() => undefined);
  }
}
