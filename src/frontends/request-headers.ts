/** The headers that say who is calling, as `delegate serve` and `delegate mcp --http` both read them. */
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Scope } from '../core/scope.js';

export const SCOPE_HEADERS = {
  tenantId: 'Delegate-Tenant',
  agentId: 'Delegate-Agent',
  chatId: 'Delegate-Chat',
  sessionId: 'Delegate-Session',
} as const;

/** By lower-case name, with every value of a repeated header. */
export type RequestHeaders = Partial<Record<string, string[]>>;

export interface Rejection {
  status: 400 | 401 | 403 | 404;
  message: string;
}

/** Returns a function that finds the holder of a request's bearer token. Its timing reveals nothing about any key. */
export function bearerLookup<Holder extends { key: string }>(
  holders: Holder[],
): (headers: RequestHeaders) => Holder | undefined {
  const known = holders.map((holder) => ({ holder, digest: digestOf(holder.key) }));
  return (headers) => {
    const [, given] = /^Bearer +(\S+)$/i.exec(headers.authorization?.join(' ') ?? '') ?? [];
    if (given === undefined) return undefined;
    const sent = digestOf(given);
    // `filter` compares every key, where `find` would stop at the match.
    return known.filter(({ digest }) => timingSafeEqual(digest, sent))[0]?.holder;
  };
}

/** `pinned` holds the parts of the scope that no request can change, and `pinnedBy` says what fixed them. */
export function readScope(
  headers: RequestHeaders,
  pinned: Partial<Scope>,
  pinnedBy: string,
): { scope: Scope } | Rejection {
  const scope: Scope = { tenantId: 'default', agentId: 'default' };
  for (const [part, name] of Object.entries(SCOPE_HEADERS) as [keyof Scope, string][]) {
    const values = headers[name.toLowerCase()];
    const sent = values?.length === 1 ? decodeValue(values.join()) : undefined;
    if (values && sent === undefined) {
      return { status: 400, message: `Send ${name} once, not empty, as percent-encoded UTF-8.` };
    }
    // Silently serving a different scope from the one requested would mix up chats.
    if (sent !== undefined && sent !== (pinned[part] ?? sent)) {
      return { status: 403, message: `${name} is fixed by ${pinnedBy}. Leave the header out.` };
    }
    const value = pinned[part] ?? sent;
    if (value !== undefined) scope[part] = value;
  }
  return { scope };
}

/** All digests have the same length, so comparing them does not reveal a key's length. */
function digestOf(text: string): Buffer {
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
