import { LRUCache } from 'lru-cache';
import { REDACTED } from '../core/text/text.js';
import type { Endpoint } from './config/define.js';

/** Names whose value is a secret whatever it looks like, and names whose value may be one, like SORT_KEY. */
const SECRET_NAME =
  /(^|[_-])(token|secret|password|passwd|pat|credentials?|authorization|cookie|(api|access|secret|private)[_-]?key)$/i;
const KEY_NAME = /(^|[_-])(key|auth|sig|signature)$/i;
const PLAIN_HEADER = /^(accept|content-|user-agent|x-title|http-referer|.*-(version|beta)$)/i;

/** What people give to a server that checks no key, and words that ordinary text is full of. */
const PLACEHOLDER = /^([a-z]{1,8}|[A-Z]{1,8}|\d{1,8}|lm-studio|not?[-_ ](needed|required|key)|undefined)$/;
const PATH = /^(~|\.{1,2}|[A-Za-z]:)[\\/]|^\/[a-z.]+(\/|$)|^\/[A-Z][a-z]+\//;
/** Not one that a template is to fill in, like `${PASSWORD}`. */
const URL_PASSWORD = /(:\/\/[^\s/:@"'<>]*:)(?!\$?\{)[^\s/"'<>,?#]+@/g;

/** The keys and tokens that a worker knows of, so that they can be kept out of histories, logs and errors. */
export class Secrets {
  readonly #configured = new Set<string>();
  /** Tenants' keys have no end. Each is learned again before every call that uses it, so the old may go. */
  readonly #recent = new LRUCache<string, true>({ max: 2048 });

  constructor(env: NodeJS.ProcessEnv) {
    this.addEnvironment(env);
  }

  addEnvironment(env: NodeJS.ProcessEnv): void {
    for (const [name, value = ''] of Object.entries(env)) {
      this.#keep(isSecretName(name) ? secretsIn(name, value) : secretsInUrl(value));
    }
  }

  /** A value that was put into a server's entry. Unless its name says that it is secret, its looks decide. */
  addNamed(name: string, value: string): void {
    this.#keep(secretsIn(name, value));
  }

  /** Finds `--token value` and `--api-key=value`. */
  addArguments(args: string[]): void {
    args.forEach((argument, index) => {
      const [, flag = '', value = args[index + 1] ?? ''] = /^--?([\w-]+)(?:=(.*))?$/.exec(argument) ?? [];
      this.#keep(isSecretName(flag) ? secretsIn(flag, value) : secretsInUrl(argument));
    });
  }

  addEndpoint(endpoint: Endpoint): void {
    this.#keep(secretsOf(endpoint));
  }

  /** For an endpoint that is known only at the time of a call. */
  learn(endpoint: Endpoint): void {
    for (const secret of secretsOf(endpoint).flatMap(spellings)) this.#recent.set(secret, true);
  }

  redact(text: string): string {
    return (
      [...this.#configured, ...this.#recent.keys()]
        .filter((secret) => text.includes(secret))
        // A short key may be the start of a longer one.
        .sort((one, other) => other.length - one.length)
        .reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text)
        .replace(URL_PASSWORD, `$1${REDACTED}@`)
    );
  }

  #keep(secrets: string[]): void {
    for (const secret of secrets.flatMap(spellings)) this.#configured.add(secret);
  }
}

function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name) || KEY_NAME.test(name);
}

function secretsOf({ apiKey = '', baseUrl = '', headers = {} }: Endpoint): string[] {
  const sent = Object.entries(headers).filter(([name]) => !PLAIN_HEADER.test(name));
  return [
    ...secretsIn('api-key', apiKey),
    ...secretsInUrl(baseUrl),
    ...sent.flatMap((header) => secretsIn(...header)),
  ];
}

function secretsIn(name: string, written: string): string[] {
  const value = written.trim().replace(/^(bearer|basic|token) +/i, '');
  if (value.length < 6 || PLACEHOLDER.test(value) || PATH.test(value)) return [];
  if (SECRET_NAME.test(name)) return [value];
  if (value.includes('://')) return secretsInUrl(value);
  const isLong = value.length >= 16 || (value.length >= (KEY_NAME.test(name) ? 8 : 12) && /\d/.test(value));
  return isLong && !/\s/.test(value) ? [value] : [];
}

function secretsInUrl(address: string): string[] {
  if (!address.includes('://') || !URL.canParse(address)) return [];
  const { username, password, searchParams } = new URL(address);
  return [
    ...(password ? secretsIn('password', password) : secretsIn('user', username)),
    ...[...searchParams].flatMap(([name, value]) => (isSecretName(name) ? secretsIn('token', value) : [])),
  ];
}

/** As it is, inside a JSON string, and inside a URL. */
function spellings(secret: string): string[] {
  return [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(Buffer.from(secret).toString())];
}
