/** A host's side of the HTTP API: it starts delegations, and receives webhooks. */
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { hostText, scopeOf, sharedPath } from './story.js';

export const API_KEY = 'the-key-of-the-chaos-run';
export const WEBHOOK_SECRET = Buffer.from('the webhook secret of the chaos run').toString('base64');

/** Throws as the library does. A broken connection is `retryable`, because the start has an `Idempotency-Key`. */
export async function startOverHttp(url, order, { share_in, ...call }) {
  const { tenantId, agentId, chatId } = scopeOf(order);
  const body = new FormData();
  body.set('call', JSON.stringify({ ...call, notify: 'webhook' }));
  body.set('files', new Blob([hostText(order)]), sharedPath(order));
  const headers = {
    authorization: `Bearer ${API_KEY}`,
    'delegate-tenant': tenantId,
    'delegate-agent': agentId,
    'delegate-chat': chatId,
    'idempotency-key': `order-${order}`,
  };
  const answer = await fetch(`${url}/v1/delegations`, { method: 'POST', headers, body })
    .then((response) => response.json())
    .catch(({ message }) => ({ error: { message, retryable: true } }));
  if (answer.delegation_id) return answer;
  throw Object.assign(new Error(answer.error.message), answer.error);
}

/** `handle` gets each post as `{ type, data, pid, webhook_id, is_signed }`. The path is the sender's `pid`. */
export async function receiveWebhooks(handle) {
  async function receive(request) {
    const body = await text(request);
    const {
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': signature,
    } = request.headers;
    const hmac = createHmac('sha256', Buffer.from(WEBHOOK_SECRET, 'base64'));
    const is_signed = signature === `v1,${hmac.update(`${id}.${timestamp}.${body}`).digest('base64')}`;
    await handle({ ...JSON.parse(body), pid: Number(request.url.slice(1)), webhook_id: id, is_signed });
  }
  const server = createServer((request, response) => {
    receive(request).then(
      () => response.writeHead(204).end(),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close: () => server.close().closeAllConnections(),
  };
}
