import { notifySchema, parseArgument } from '../../client/arguments.js';
import { type ChatClient, createChatClient } from '../../client/chat-client.js';
import { type OpenHost, openHost } from '../../client/open-host.js';
import type { ConnectOptions, Subscription } from '../../client/types.js';
import { createDelegateTool } from '../tool/delegate-tool.js';
import { createAdmin } from './admin.js';
import type { Chat, Delegates } from './api.js';

/** Opens a host's connection. Temporal is first reached by the first call, so it may be away for now. */
// eslint-disable-next-line @typescript-eslint/require-await -- Bad options reject, like every other failure.
export async function connect(options: ConnectOptions = {}): Promise<Delegates> {
  return toDelegates(openHost(options));
}

/** The public face of a host. Closing it closes the host. */
export function toDelegates(host: OpenHost): Delegates {
  const subscriptions: Promise<Subscription>[] = [];
  return {
    scope: (scope) => toChat(createChatClient(host, scope)),
    admin: createAdmin(host),

    async onResult(name, handler) {
      const notify = parseArgument('name', notifySchema, name);
      // Taking results means polling a task queue, and only hosts that do so load the worker package.
      const subscription = import('./subscribe.js').then(({ serveResults }) =>
        serveResults(host, notify, handler),
      );
      subscriptions.push(subscription);
      return subscription;
    },

    async close() {
      await Promise.allSettled(subscriptions.map(async (subscription) => (await subscription).close()));
      await host.close();
    },
  };
}

/** The public face of a chat: without what only the tool and the HTTP API need. */
function toChat(chat: ChatClient): Chat {
  const { roster, startedTainted, openOutput, ...operations } = chat;
  return {
    ...operations,
    delegate: (call, options) => chat.delegate(call, options),
    async list(options) {
      const { delegations, next_cursor } = await chat.list(options);
      return { delegations, next_cursor };
    },
    tool: (options = {}) => createDelegateTool(chat, options),
  };
}
