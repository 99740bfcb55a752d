import { z } from 'zod';
import type { OwnerKeys } from '../../store/owned-store.js';
import { parseArgument, scopeSchema } from '../arguments.js';
import { scopeKeys, tenantKey } from '../scope-keys.js';

const name = scopeSchema.shape.tenantId.regex(/\S/, 'must not be blank');

/**
 * A mistake must never erase more than was meant. So a misspelt key is an error, and so is a key whose value is
 * `undefined`, which is what `{ tenantId, agentId, chatId }` holds after a failed look-up.
 */
const selectorSchema = z
  .strictObject({ tenantId: name, agentId: name.exactOptional(), chatId: name.exactOptional() })
  .refine(
    ({ agentId, chatId }) => (agentId === undefined) === (chatId === undefined),
    'give both agentId and chatId to erase one chat, or neither to erase the whole tenant',
  );

export function readSelector(given: unknown): OwnerKeys {
  const { tenantId, agentId, chatId } = parseArgument('selector for erase', selectorSchema, given);
  if (agentId === undefined) return { tenant: tenantKey(tenantId) };
  const { tenant, chat } = scopeKeys({ tenantId, agentId, chatId });
  return { tenant, chat };
}
