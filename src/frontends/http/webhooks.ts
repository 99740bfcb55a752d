/** Posts endings and requests to the configured webhooks, as Standard Webhooks specifies. */
import { createHash, createHmac } from 'node:crypto';
import type { z } from 'zod';
import type { Scope } from '../../core/scope.js';
import { quote } from '../../core/text/text.js';
import type { Delegates } from '../library/api.js';
import { HttpError } from './errors.js';
import type { RESPONSES } from './schemas.js';
import type { HttpSettings, Webhook } from './settings.js';

const TIMEOUT_SECONDS = 15;

type Payload = z.output<typeof RESPONSES.DelegationEnded | typeof RESPONSES.DelegationRequested>;

function serves({ tenantId }: Webhook, tenant: string): boolean {
  return tenantId === undefined || tenantId === tenant;
}

/** Another tenant's webhook gets the same answer as one that does not exist. */
export function requireWebhook(
  webhooks: HttpSettings['webhooks'],
  tenantId: string,
  { notify, deliverAll }: { notify?: string | undefined; deliverAll?: boolean | undefined },
): void {
  if (notify === undefined) {
    if (deliverAll) throw new HttpError(400, 'deliver_all needs notify, which names the webhook.');
    return;
  }
  const usable = Object.entries(webhooks).flatMap(([name, webhook]) =>
    serves(webhook, tenantId) ? [name] : [],
  );
  if (usable.includes(notify)) return;
  const advice =
    usable.length > 0 ? `Choose one of: ${usable.join(', ')}.` : "Add one to the server's serve.webhooks.";
  throw new HttpError(400, `This tenant has no webhook ${quote(notify)}. ${advice}`);
}

/** Subscribes each webhook under its name. It thus gets the retries of delivery, and replicas share the work. */
export async function subscribeWebhooks(
  delegates: Delegates,
  { webhooks, onError }: HttpSettings,
): Promise<void> {
  const subscriptions = Object.entries(webhooks).flatMap(([name, webhook]) => {
    const send = (subject: string, payload: Payload) =>
      post(webhook, subject, payload).catch((cause: unknown) => {
        const { delegation_id } = payload.data.delegation;
        const error = new Error(
          `The webhook ${quote(name)} did not accept ${payload.type} of ${delegation_id}: ${reasonOf(cause)}.`,
        );
        onError(error);
        throw error;
      });
    return [
      delegates.onResult(name, ({ scope, ...data }) =>
        send(data.delivery_id, { type: 'delegation.ended', data: { ...data, scope: toWire(scope) } }),
      ),
      delegates.onRequest(name, ({ scope, ...data }) =>
        send(`${data.request.delegation_id} ${data.request.request_id}`, {
          type: 'delegation.requested',
          data: { ...data, scope: toWire(scope) },
        }),
      ),
    ];
  });
  await Promise.all(subscriptions);
}

/** `subject` is the same on every attempt, from every replica. */
async function post(webhook: Webhook, subject: string, payload: Payload): Promise<void> {
  // A host that uses the library can name any subscriber, without passing `requireWebhook`.
  if (!serves(webhook, payload.data.scope.tenant_id)) throw new Error('it belongs to another tenant');
  const body = JSON.stringify(payload);
  const id = `msg_${createHash('sha256').update(`${payload.type} ${subject}`).digest('hex').slice(0, 32)}`;
  const timestamp = String(Math.floor(Date.now() / 1000));
  const secret = Buffer.from(webhook.secret.replace(/^whsec_/, ''), 'base64');
  const signature = createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64');

  const response = await fetch(webhook.url, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': `v1,${signature}`,
    },
    body,
    // Only the configuration says where a tenant's data may go.
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000),
  });
  await response.body?.cancel().catch(() => undefined);
  if (!response.ok) throw new Error(`it answered ${response.status}`);
}

/** This goes into the log and into Temporal's history, so it leaves out the URL, which may hold a secret. */
function reasonOf(error: unknown): string {
  const { name, message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
  if (name === 'TimeoutError') return `it did not answer within ${TIMEOUT_SECONDS} s`;
  return cause ? `it cannot be reached (${cause.code ?? cause.message})` : message;
}

function toWire({ tenantId, agentId, chatId = '', sessionId }: Scope): Payload['data']['scope'] {
  return { tenant_id: tenantId, agent_id: agentId, chat_id: chatId, session_id: sessionId };
}
