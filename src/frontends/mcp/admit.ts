/** Decides from its headers alone whether an HTTP request is served, and in which scope. */
import {
  localhostAllowedHostnames,
  validateHostHeader,
  validateOriginHeader,
} from '@modelcontextprotocol/server';
import type { Scope } from '../../core/scope.js';
import { bearerLookup, readScope, type Rejection, type RequestHeaders } from '../request-headers.js';

export interface Admission {
  token: string;
  /** The names that `Host` and `Origin` may hold in addition to the loopback ones, written as in a URL. */
  hostnames: string[];
  /** The parts of the scope that no request can change. */
  pinned: Partial<Scope>;
}

export function admit(
  headers: RequestHeaders,
  { token, hostnames, pinned }: Admission,
): { scope: Scope } | Rejection {
  const allowed = [...localhostAllowedHostnames(), ...hostnames];
  if (!validateHostHeader(headers.host?.join(), allowed).ok) {
    return { status: 403, message: 'This Host is not allowed. Start the server with --allow-host NAME.' };
  }
  if (!validateOriginHeader(headers.origin?.join(), allowed).ok) {
    return { status: 403, message: 'This Origin is not allowed. Start the server with --allow-host NAME.' };
  }
  if (!bearerLookup([{ key: token }])(headers)) {
    return { status: 401, message: "Send the server's token as Authorization: Bearer TOKEN." };
  }
  return readScope(headers, pinned, "the server's flags");
}
