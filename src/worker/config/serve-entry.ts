/** The `serve` key of a configuration: who may call `delegate serve`, and where it posts. */
import { z } from 'zod';
import { notifySchema } from '../../client/arguments.js';
import { isObject } from '../../core/text/json.js';
import type { Secrets } from '../secrets.js';
import type { ServeConfig } from './define.js';
import { addressFault } from './http-address.js';
import type { Loading } from './loading.js';
import { check, checkFields, type Place, placeIn } from './place.js';
import { expansion } from './variables.js';

const SERVE = { keys: z.array(z.unknown()), webhooks: z.record(z.string(), z.unknown()) };
const KEY = { key: z.string(), tenantId: z.string() };
const WEBHOOK = { url: z.string(), secret: z.string(), tenantId: z.string() };

const LEAST_KEY_CHARS = 16;
/** What Standard Webhooks asks for. */
const LEAST_SECRET_BYTES = 24;

/** The entry with its variables filled in, and with `DELEGATE_SERVE_TOKEN` as one more key. */
export function readServe(written: unknown, loading: Loading): Required<ServeConfig> {
  const { env, findings, secrets } = loading;
  const place = loading.root.at('serve');
  const serve = checkFields(SERVE, written ?? {}, place);
  keepServeSecrets(written, env, secrets);

  const keys = (serve.keys ?? []).map((entry, index) => {
    const here = place.at('keys', index);
    const { key = '', tenantId } = readEntry(KEY, entry, here, env);
    if (key) checkKey(key, here.at('key'));
    return { key, tenantId, place: here };
  });
  const token = env.DELEGATE_SERVE_TOKEN?.trim();
  if (token) {
    const here = placeIn('DELEGATE_SERVE_TOKEN', findings);
    checkKey(token, here);
    keys.push({ key: token, tenantId: undefined, place: here });
  }
  const tenants = new Map<string, string | undefined>();
  for (const { key, tenantId, place: here } of keys) {
    if (key && tenants.has(key) && tenants.get(key) !== tenantId) {
      here.error('is the same key as an earlier one, for another tenant. Give each tenant a key of its own.');
    }
    tenants.set(key, tenantId);
  }

  const webhooks = Object.entries(serve.webhooks ?? {}).map(([name, entry]) => {
    const here = place.at('webhooks', name);
    check(notifySchema, name, here);
    const { url = '', secret = '', tenantId } = readEntry(WEBHOOK, entry, here, env);
    const fault = url && addressFault(url);
    if (fault) here.at('url').error(fault.replace(/ Send an .*/, ''));
    if (secret) checkSecret(secret, here.at('secret'));
    return [name, { url, secret, tenantId }] as const;
  });
  return {
    keys: [...tenants].map(([key, tenantId]) => ({ key, tenantId })),
    webhooks: Object.fromEntries(webhooks),
  };
}

/** A worker reads the same file, so it must keep these out of its logs too. It needs none of them to be set. */
export function keepServeSecrets(written: unknown, env: NodeJS.ProcessEnv, secrets: Secrets): void {
  const { keys, webhooks } = isObject(written) ? written : {};
  const entries = [keys, webhooks].flatMap((part): unknown[] => Object.values(part ?? {}));
  for (const value of entries.filter(isObject).flatMap(({ key, secret }) => [key, secret])) {
    if (typeof value === 'string') secrets.addNamed('secret', expansion(env).text(value));
  }
}

/** Only `tenantId` may be left out. If it is written it must have a value, or the entry would serve every tenant. */
function readEntry<Name extends string>(
  shape: Record<Name, z.ZodString>,
  entry: unknown,
  place: Place,
  env: NodeJS.ProcessEnv,
): Partial<Record<Name, string>> {
  const templates: Partial<Record<Name, string>> = checkFields(shape, entry, place);
  const values: Partial<Record<Name, string>> = {};
  if (!isObject(entry)) return values;
  for (const name of Object.keys(shape) as Name[]) {
    if (name === 'tenantId' && !(name in entry)) continue;
    const { text, missing } = expansion(env);
    const value = text(templates[name] ?? '');
    if (missing.size > 0) place.at(name).error(`refers to ${[...missing].join(' and ')}, which is not set.`);
    else if (value.trim() === '') place.at(name).error('needs a value.');
    else values[name] = name === 'tenantId' ? value : value.trim();
  }
  return values;
}

function checkKey(key: string, place: Place): void {
  if (!/^[!-~]+$/.test(key)) place.error('must be printable ASCII with no spaces, to fit a header.');
  else if (key.length < LEAST_KEY_CHARS) {
    place.error(`must have at least ${LEAST_KEY_CHARS} characters. Make one with: openssl rand -hex 32`);
  }
}

function checkSecret(secret: string, place: Place): void {
  const encoded = secret.replace(/^whsec_/, '');
  if (z.base64().safeParse(encoded).success && Buffer.byteLength(encoded, 'base64') >= LEAST_SECRET_BYTES) {
    return;
  }
  place.error(
    `must be at least ${LEAST_SECRET_BYTES} bytes in base64, with or without "whsec_" before them. Make one with: openssl rand -base64 32`,
  );
}
