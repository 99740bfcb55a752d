import type { Dispatcher } from 'undici';
import { proxyFor } from './proxy.js';

type Fetch = typeof fetch;

const proxies = new Map<string, Dispatcher>();
const listeners = new WeakMap<AbortSignal, () => void>();
let undici: Promise<typeof import('undici')> | undefined;

/** `fetch` through the environment's proxy. It has no time limits, so the silence limit alone decides. */
export const modelFetch: Fetch = async (input, init) => {
  const { getGlobalDispatcher, ProxyAgent } = await (undici ??= import('undici'));
  const uri = proxyFor(new URL(input instanceof Request ? input.url : input), process.env);
  // Proxies often allow a tunnel to port 443 alone, so plain HTTP is forwarded, as curl does it.
  if (uri && !proxies.has(uri)) proxies.set(uri, new ProxyAgent({ uri, proxyTunnel: false }));
  const route = proxies.get(uri ?? '') ?? getGlobalDispatcher();
  const dispatch: Dispatcher['dispatch'] = (options, handler) =>
    route.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  return fetch(input, { ...init, dispatcher: { dispatch } as unknown as RequestInit['dispatcher'] });
};

/** Has `watchedFetch` report whatever arrives for the request with this signal, which SDKs pass on as it is. */
export function onBytes(signal: AbortSignal, listener: () => void): void {
  listeners.set(signal, listener);
}

/** `modelFetch` for an SDK that reads the stream itself, and would keep quiet about headers and comments. */
export const watchedFetch: Fetch = async (input, init) => {
  const response = await modelFetch(input, init);
  const listener = init?.signal && listeners.get(init.signal);
  if (!listener || !response.body) return response;
  listener();
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await reader.read();
        listener();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: (reason) => reader.cancel(reason),
    },
    { highWaterMark: 0 },
  );
  return new Response(body, response);
};
