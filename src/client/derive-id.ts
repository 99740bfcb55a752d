import { createHmac, randomUUID } from 'node:crypto';
import { canonicalJson } from '../core/text/json.js';

export interface CallIdentity {
  chatKey: string;
  turnId: string | undefined;
  toolCallId: string | undefined;
  /** The arguments, since some providers give every call of a turn the same ID, or none. */
  call: unknown;
}

/**
 * The same call of the same turn always gets the same UUID, and that is what makes a retry safe. Stored
 * delegations are found by it, so the derivation never changes.
 */
export function deriveId(
  { chatKey, turnId, toolCallId, call }: CallIdentity,
  secret: string | undefined,
): string {
  if (!turnId) return randomUUID();
  const identity = canonicalJson([chatKey, turnId, toolCallId ?? '', call]);
  const bytes = createHmac('sha256', secret ?? '')
    .update(identity)
    .digest();
  // Marked as version 4, which every UUID check accepts.
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x40, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString('hex', 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}
