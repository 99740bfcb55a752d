/** Decides from its headers alone whether an HTTP request is served, and in which scope. */
import { createHash, timingSafeEqual } from 'node:crypto';
import {
  localhostAllowedHostnames,
  validateHostHeader,
  validateOriginHeader,
} from '@modelcontextprotocol/server';
import type { Scope } from '../../core/scope.js';

const SCOPE_HEADERS = {
  tenantId: 'Delegate-Tenant',
  agentId: 'Delegate-Agent',
  chatId: 'Delegate-Chat',
  sessionId: 'Delegate-Session',
} as const;

export interface Admission {
  token: string;
  /** Besides loopback's, the names that `Host` and `Origin` may hold, as a URL writes them. */
  hostnames: string[];
  /** The parts of the scope that no request can change. */
  pinned: Partial<Scope>;
}

export interface Rejection {
  status: 400 | 401 | 403 | 404;
  message: string;
}

/** `headers` has lower-case names, and every value of a repeated one. */
export function admit(
  headers: Partial<Record<string, string[]>>,
  { token, hostnames, pinned }: Admission,
): { scope: Scope } | Rejection {
  const allowed = [...localhostAllowedHostnames(), ...hostnames];
  if (!validateHostHeader(headers.host?.join(), allowed).ok) {
    return { status: 403, message: 'This Host is not allowed. Start the server with --allow-host NAME.' };
  }
  if (!validateOriginHeader(headers.origin?.join(), allowed).ok) {
    return { status: 403, message: 'This Origin is not allowed. Start the server with --allow-host NAME.' };
  }
  const [, given] = /^Bearer +(\S+)$/i.exec(headers.authorization?.join(' ') ?? '') ?? [];
  if (given === undefined || !timingSafeEqual(digest(given), digest(token))) {
    return { status: 401, message: "Send the server's token as Authorization: Bearer TOKEN." };
  }

  const scope: Scope = { tenantId: 'default', agentId: 'default' };
  for (const [part, name] of Object.entries(SCOPE_HEADERS) as [keyof Scope, string][]) {
    const values = headers[name.toLowerCase()];
    const sent = values?.length === 1 ? decodeValue(values.join()) : undefined;
    if (values && sent === undefined) {
      return { status: 400, message: `Send ${name} once, not empty, as percent-encoded UTF-8.` };
    }
    // Serving another scope than the one asked for would mix chats without a sign.
    if (sent !== undefined && sent !== (pinned[part] ?? sent)) {
      return { status: 403, message: `${name} is fixed by the server's flags. Leave the header out.` };
    }
    const value = pinned[part] ?? sent;
    if (value !== undefined) scope[part] = value;
  }
  return { scope };
}

/** Digests have one length, so comparing them tells nothing of the token's. */
function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** Percent-encoded UTF-8, with `%uD83D` for half a surrogate pair, which UTF-8 cannot hold. */
function decodeValue(value: string): string | undefined {
  if (!/^[ -~]+$/.test(value)) return undefined;
  try {
    return value
      .split(/%u(d[89a-f][\da-f]{2})/i)
      .map((piece, index) =>
        index % 2 ? String.fromCharCode(parseInt(piece, 16)) : decodeURIComponent(piece),
      )
      .join('');
  } catch {
    return undefined;
  }
}
