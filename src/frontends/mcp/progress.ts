import type { ServerContext } from '@modelcontextprotocol/server';
import type { ToolCallOptions } from '../tool/types.js';

/** Clients show a notification's message and drop its `_meta`, so the mark is in both. */
const TAINT_MARK = '[untrusted] ';

/** Sends a call's progress to the client, if its request has asked for that with a token. */
export function progressNotifier(request: ServerContext['mcpReq']): ToolCallOptions['onProgress'] {
  const progressToken = request._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  return ({ delegation_id, message, first_party }) =>
    request.notify({
      method: 'notifications/progress',
      params: {
        progressToken,
        progress: ++progress,
        message: first_party ? message : TAINT_MARK + message,
        _meta: { delegation_id, first_party },
      },
    });
}
