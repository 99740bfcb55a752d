import { notifySchema, parseArgument } from '../../client/arguments.js';
import { type ChatClient, createChatClient } from '../../client/chat-client.js';
import { type OpenHost, openHost } from '../../client/open-host.js';
import type { ConnectOptions, Subscription } from '../../client/types.js';
import { createAdmin } from './admin.js';
import type { Chat, Delegates } from './api.js';
import type * as Subscribe from './subscribe.js';

/** Opens a host's connection. It does not contact Temporal until the first call, so Temporal need not be up yet. */
// eslint-disable-next-line @typescript-eslint/require-await -- Bad options reject, like every other failure.
export async function connect(options: ConnectOptions = {}): Promise<Delegates> {
  return toDelegates(openHost(options));
}

/** Wraps a host in the public API. Closing the result closes the host. */
export function toDelegates(host: OpenHost): Delegates {
  const subscriptions: Promise<Subscription>[] = [];

  /** A subscription polls a task queue, and only hosts that have one load the worker package. */
  async function subscribe(
    name: string,
    serve: (module: typeof Subscribe, notify: string) => Promise<Subscription>,
  ): Promise<Subscription> {
    const notify = parseArgument('name', notifySchema, name);
    const subscription = import('./subscribe.js').then((module) => serve(module, notify));
    subscriptions.push(subscription);
    return subscription;
  }

  return {
    scope: (scope) => toChat(createChatClient(host, scope)),
    admin: createAdmin(host),

    onResult: (name, handler) =>
      subscribe(name, ({ serveResults }, notify) => serveResults(host, notify, handler)),
    onRequest: (name, handler) =>
      subscribe(name, ({ serveRequests }, notify) => serveRequests(host, notify, handler)),

    async close() {
      await Promise.allSettled(subscriptions.map(async (subscription) => (await subscription).close()));
      await host.close();
    },
  };
}

/** Wraps a chat in the public API, which leaves out the operations that only the tool and the HTTP API need. */
function toChat(chat: ChatClient): Chat {
  const { roster, startedTainted, progress, reportSeen, openOutput, ...operations } = chat;
  return {
    ...operations,
    delegate: (call, options) => chat.delegate(call, options),
    wait: (ids, options) => chat.wait(ids, options),
    async list(options) {
      const { delegations, next_cursor } = await chat.list(options);
      return { delegations, next_cursor };
    },
    tool: async (options = {}) =>
      (await import('../tool/delegate-tool.js')).createDelegateTool(chat, options),
  };
}
