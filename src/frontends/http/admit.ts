/**
 * Authenticates a request, and gives the routes its scope and chat. Every route that needs a key passes through
 * here.
 */
import type { HttpBindings } from '@hono/node-server';
import type { OpenAPIHono } from '@hono/zod-openapi';
import type { Context, MiddlewareHandler } from 'hono';
import { type ChatClient, createChatClient } from '../../client/chat-client.js';
import type { Host } from '../../client/caller.js';
import type { Scope } from '../../core/scope.js';
import { bearerLookup, readScope } from '../request-headers.js';
import { Capacity } from './capacity.js';
import { HttpError } from './errors.js';
import type { HttpSettings } from './settings.js';

export interface ApiEnv {
  Bindings: HttpBindings;
  Variables: {
    scope: Scope;
    chat: ChatClient;
    /** Fires when the response has ended, the client has left, or the server is stopping. */
    signal: AbortSignal;
    settings: HttpSettings;
    uploads: Capacity;
  };
}
export type Api = OpenAPIHono<ApiEnv>;
export type ApiContext = Context<ApiEnv>;

/** It reads only the headers, so the body of a rejected request is never buffered. */
export function admit(host: Host, settings: HttpSettings, stopping: AbortSignal): MiddlewareHandler<ApiEnv> {
  const keyOf = bearerLookup([...settings.keys]);
  const requests = new Capacity('open requests', settings.limits.openRequests);
  const uploads = new Capacity('uploads', settings.limits.openUploads);
  const open = new Set<AbortController>();
  stopping.addEventListener('abort', () => {
    for (const request of open) request.abort();
  });

  return (context, next) => {
    const { incoming, outgoing } = context.env;
    const key = keyOf(incoming.headersDistinct);
    if (!key) throw new HttpError(401, "Send one of the server's keys as Authorization: Bearer KEY.");
    const verdict = readScope(incoming.headersDistinct, { tenantId: key.tenantId }, 'this key');
    if ('status' in verdict) throw new HttpError(verdict.status, verdict.message);
    const chat = createChatClient(host, verdict.scope);

    const release = requests.take(verdict.scope.tenantId);
    const request = new AbortController();
    if (stopping.aborted) request.abort();
    open.add(request);
    // If the client disconnects, a pipelined response that is still queued never emits `close`, but its socket does.
    const end = (): void => {
      incoming.socket.off('close', end);
      if (open.delete(request)) release();
      request.abort();
    };
    outgoing.once('close', end);
    incoming.socket.setMaxListeners(0).once('close', end);

    context.set('scope', verdict.scope);
    context.set('chat', chat);
    context.set('signal', request.signal);
    context.set('settings', settings);
    context.set('uploads', uploads);
    return next();
  };
}
