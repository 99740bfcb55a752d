import type { Dispatcher } from 'undici';
import { proxyFor } from './proxy.js';

const proxies = new Map<string, Dispatcher>();
let undici: Promise<typeof import('undici')> | undefined;

/** A `fetch` that uses the environment's proxy. Its own timeouts are off, so only the silence limit applies. */
export const modelFetch: typeof fetch = async (input, init) => {
  const { getGlobalDispatcher, ProxyAgent } = await (undici ??= import('undici'));
  const uri = proxyFor(new URL(input instanceof Request ? input.url : input), process.env);
  // Proxies often allow a tunnel to port 443 alone, so plain HTTP is forwarded, as curl does it.
  if (uri && !proxies.has(uri)) proxies.set(uri, new ProxyAgent({ uri, proxyTunnel: false }));
  const route = proxies.get(uri ?? '') ?? getGlobalDispatcher();
  const dispatch: Dispatcher['dispatch'] = (options, handler) =>
    route.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  return fetch(input, { ...init, dispatcher: { dispatch } as unknown as RequestInit['dispatcher'] });
};
